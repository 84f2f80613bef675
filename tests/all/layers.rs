//! Imports run one way. The lock file lists optional and test dependencies too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const LOCK: &str = include_str!("../../Cargo.lock");

/// Everything that `root` depends on, directly or not.
fn list_dependencies(root: &str) -> BTreeSet<&'static str> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![root.to_owned()]);
    while let Some(package) = pending.pop() {
        let heading = format!("name = \"{package}\"");
        for entry in
            LOCK.split("[[package]]").filter(|entry| entry.lines().any(|line| line == heading))
        {
            let names =
                entry.lines().filter_map(|line| line.strip_prefix(" \"")?.split([' ', '"']).next());
            pending.extend(names.filter(|name| found.insert(*name)).map(String::from));
        }
    }
    found
}

#[test]
fn no_layer_depends_on_another() {
    let crates = std::fs::read_dir("crates").unwrap();
    for layer in
        crates.map(|entry| format!("conceptology-{}", entry.unwrap().file_name().display()))
    {
        let mut reached = list_dependencies(&layer);
        assert!(reached.contains("faer"), "{layer} is not in the lock file");
        reached.retain(|name| {
            name.starts_with("conceptology")
                && ![layer.as_str(), "conceptology-store"].contains(name)
        });
        assert!(reached.is_empty(), "{layer} depends on {reached:?}");
    }
}

#[test]
fn burn_reaches_only_the_layers_that_run_models() {
    let has_burn = |layer: &str| {
        list_dependencies(&format!("conceptology-{layer}"))
            .iter()
            .any(|name| name.starts_with("burn"))
    };
    assert_eq!(
        ["geometry", "nulls", "sae", "store", "residual", "steering"].map(has_burn),
        [false, false, false, false, true, true]
    );
}

/// The path and code of each Rust file under `directory`, without comments.
fn read_sources(directory: &Path) -> Vec<(PathBuf, String)> {
    let mut sources = Vec::new();
    for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            sources.extend(read_sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            sources.push((path, code.collect::<Vec<_>>().join("\n")));
        }
    }
    sources
}

/// The `forbidden` identifiers that `code` uses as a path segment, an import or a macro.
fn find_uses<'a>(code: &str, forbidden: &[&'a str]) -> Vec<&'a str> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let is_used = |name: &&str| {
        code.match_indices(name).any(|(start, _)| {
            let (before, after) = (&code[..start], &code[start + name.len()..]);
            let statement = before.rsplit([';', '\n']).next().unwrap_or_default();
            let is_import = statement.trim_start().trim_start_matches("pub ").starts_with("use ");
            let is_path = before.ends_with("::") || after.starts_with("::");
            let is_whole_word = !before.ends_with(is_word) && !after.starts_with(is_word);
            is_whole_word && (is_import || is_path || after.starts_with("!("))
        })
    };
    forbidden.iter().copied().filter(is_used).collect()
}

#[test]
fn imports_run_from_cli_to_report_to_pipeline() {
    let terminal = ["cli", "clap", "indicatif", "log", "print", "println", "eprint", "eprintln"];
    let rendering = [&terminal[..], &["report", "maud", "kuva"]].concat();
    for (module, forbidden) in [("pipeline", &rendering[..]), ("report", &terminal[..])] {
        let sources = read_sources(&Path::new("examples").join(module));
        assert!(!sources.is_empty());
        for (path, code) in sources {
            let uses = find_uses(&code, forbidden);
            assert!(uses.is_empty(), "{} uses {uses:?}", path.display());
        }
    }
}

#[test]
fn the_import_check_finds_each_form_of_use() {
    let uses = ["use crate::report;", "use crate::{a, report};", "report::f()", "report!(x)"];
    for code in uses {
        assert_eq!(find_uses(code, &["report"]), ["report"], "{code}");
    }
    assert!(find_uses("let report = my_report::reporter(x);", &["report"]).is_empty());
}

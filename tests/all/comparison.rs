//! `conceptology compare`, from its flags to its report.

mod calibration;
mod simulation;

use anyhow::Result;
use conceptology::pipeline::comparison::MemoryEstimate;
use conceptology::pipeline::memory::get_available_memory;
use conceptology_geometry::{Similarity, select_rows, spearman};
use conceptology_store::{Bundle, Precision, Provenance, write_npy};
use faer::Mat;
use simulation::{RowModel, Sample};

use crate::process::{SavedReport, read_report, run_command};
use crate::{TestDirectory, assert_error_contains, draw_noise};

/// A flag's value that starts with `@` is a file in `directory`.
fn run_compare(directory: &TestDirectory, a: &str, b: &str, flags: &[&str]) -> Result<SavedReport> {
    let output_directory = TestDirectory::new();
    let (a, b, out) = (directory.path(a), directory.path(b), output_directory.path("out"));
    let resolve_flag =
        |flag: &&str| flag.strip_prefix('@').map_or(flag.to_string(), |name| directory.path(name));
    let flags = Vec::from_iter(flags.iter().map(resolve_flag));
    let args =
        ["compare", &a, &b, "--out", &out].into_iter().chain(flags.iter().map(String::as_str));
    run_command(&Vec::from_iter(args))?;
    read_report(out)
}

fn write_sample(directory: &TestDirectory, sample: &Sample) -> Result<()> {
    write_npy(directory.path("a.npy"), sample.a.as_ref())?;
    Ok(write_npy(directory.path("b.npy"), sample.b.as_ref())?)
}

/// Each row is its `prefix`, and then its values.
fn format_csv(header: &str, rows: &Mat<f64>, prefix: impl Fn(usize) -> String) -> String {
    let format_row = |row| {
        let values = Vec::from_iter(rows.row(row).iter().map(|value| format!("{value:?}")));
        format!("{}{}\n", prefix(row), values.join(","))
    };
    format!("{header}\n{}", String::from_iter((0..rows.nrows()).map(format_row)))
}

fn compute_distances(rows: &Mat<f64>) -> Mat<f64> {
    Mat::from_fn(rows.nrows(), rows.nrows(), |i, j| (rows.row(i) - rows.row(j)).norm_l2())
}

fn list_upper_triangle(matrix: &Mat<f64>) -> Vec<f64> {
    (0..matrix.nrows()).flat_map(|i| (i + 1..matrix.nrows()).map(move |j| matrix[(i, j)])).collect()
}

#[track_caller]
fn assert_figure(report: &SavedReport, name: &str, expected: f64) {
    assert!(
        (report.figures[name] - expected).abs() < 1e-9,
        "{name} is {}, not {expected}",
        report.figures[name]
    );
}

#[test]
fn compare_finds_a_planted_similarity_and_none_between_unrelated_sides() -> Result<()> {
    let (directory, a) = (TestDirectory::new(), draw_noise(80, 10, 1));
    write_npy(directory.path("a.npy"), a.as_ref())?;
    let mut bundle = Bundle::new("");
    bundle.insert("alike", &a * draw_noise(10, 90, 2) + draw_noise(80, 90, 3));
    bundle.insert("unrelated", draw_noise(80, 90, 3));
    bundle.save(directory.path("b.safetensors"), Precision::F32)?;

    let alike = run_compare(&directory, "a.npy", "b.safetensors:alike", &[])?.figures;
    assert!(
        alike["rsa"] > 0.8
            && alike["cka"] > 0.8
            && alike["mutual_knn"] > 0.6
            && alike["top1"] > 0.9
    );
    assert_eq!((alike["rsa_p"], alike["alike"]), (0.001, 1.0));
    let unrelated = run_compare(&directory, "a.npy", "b.safetensors:unrelated", &[])?;
    assert!(unrelated.verdict[0].contains("no more alike") && unrelated.figures["top1"] < 0.2);

    write_npy(
        directory.path("few.npy"),
        select_rows(a.as_ref(), &(0..80).map(|row| row % 5).collect::<Vec<_>>())?.as_ref(),
    )?;
    assert!(
        run_compare(&directory, "few.npy", "few.npy", &[])?.verdict[1]
            .contains("Too few rows are distinct")
    );

    write_npy(directory.path("short.npy"), a.subrows(0, 79))?;
    assert_error_contains(run_compare(&directory, "a.npy", "short.npy", &[]), "has 80 and");
    assert_error_contains(
        run_compare(&directory, "a.npy", "b.safetensors", &[]),
        "choose one with",
    );
    Ok(())
}

#[test]
fn compare_pairs_labelled_rows_by_label() -> Result<()> {
    let directory = TestDirectory::new();
    let save = |name: &str, items: Vec<usize>| -> Result<()> {
        let mut bundle = Bundle::new("");
        bundle.insert("rows", select_rows(draw_noise(31, 6, 1).as_ref(), &items)?);
        bundle.labels = items.iter().map(|item| format!("item {item}")).collect();
        Ok(bundle.save(directory.path(name), Precision::F64)?)
    };
    save("a.safetensors", (0..30).collect())?;
    save("b.safetensors", (0..30).map(|item| item * 7 % 30).collect())?;
    save("c.safetensors", (1..31).collect())?;
    assert!(
        run_compare(&directory, "a.safetensors", "b.safetensors", &[])?.figures["rsa"] > 0.999_999
    );
    assert_error_contains(
        run_compare(&directory, "a.safetensors", "c.safetensors", &[]),
        "row \"item 0\" has no partner",
    );
    Ok(())
}

#[test]
fn an_ambiguous_pairing_is_refused_until_a_flag_chooses() -> Result<()> {
    let (directory, rows) = (TestDirectory::new(), draw_noise(30, 3, 1));
    let order = Vec::from_iter((0..30).map(|row| row * 7 % 30));
    let shuffled = select_rows(rows.as_ref(), &order)?;
    directory.write("counted.csv", format_csv(",x,y,z", &rows, |row| format!("{row},")));
    directory
        .write("shuffled.csv", format_csv(",x,y,z", &shuffled, |row| format!("{},", order[row])));
    write_npy(directory.path("bare.npy"), shuffled.as_ref())?;

    assert_error_contains(
        run_compare(&directory, "counted.csv", "shuffled.csv", &[]),
        "--pair-by label or",
    );
    let by_label = run_compare(&directory, "counted.csv", "shuffled.csv", &["--pair-by", "label"])?;
    assert_figure(&by_label, "rsa", 1.0);
    assert!(by_label.verdict.concat().contains("paired by label. Null: shuffled pairs"));

    assert_error_contains(
        run_compare(&directory, "bare.npy", "shuffled.csv", &[]),
        "--pair-by position",
    );
    assert_error_contains(
        run_compare(&directory, "bare.npy", "shuffled.csv", &["--pair-by", "label"]),
        "no row labels",
    );
    let by_position =
        run_compare(&directory, "bare.npy", "shuffled.csv", &["--pair-by", "position"])?;
    assert_figure(&by_position, "rsa", 1.0);
    assert!(by_position.verdict.concat().contains("paired by position"));
    Ok(())
}

#[test]
fn extracted_rows_pair_by_text_or_by_id_and_never_by_line_number() -> Result<()> {
    let directory = TestDirectory::new();
    // Text 30 repeats text 0, and those from 100 are translations.
    let save = |name: &str, texts: &[usize], label_source: Option<&str>| -> Result<()> {
        let mut bundle = Bundle::new("activations");
        let items = Vec::from_iter(texts.iter().map(|text| text % 100 % 30));
        bundle.insert("block.1", select_rows(draw_noise(30, 6, 1).as_ref(), &items)?);
        let get_label =
            |row: usize| if label_source == Some("id") { texts[row] % 100 } else { row + 1 };
        bundle.labels = (0..texts.len()).map(|row| get_label(row).to_string()).collect();
        if let Some(source) = label_source {
            let hashes = Vec::from_iter(
                texts.iter().map(|text| format!("{:016x}", text / 100 * 100 + text % 100 % 30)),
            );
            bundle.provenance =
                Provenance::new().with("labels", source).with("text_hashes", hashes.join(","));
        }
        Ok(bundle.save(directory.path(&format!("{name}.safetensors")), Precision::F64)?)
    };
    let compare_saved = |a: &str, b: &str, flags: &[&str]| {
        run_compare(&directory, &format!("{a}.safetensors"), &format!("{b}.safetensors"), flags)
    };
    let texts = Vec::from_iter(0..31);
    save("lines", &texts, Some("line"))?;
    save("shuffled", &Vec::from_iter((0..31).map(|text| text * 7 % 31)), Some("line"))?;
    save("translated", &Vec::from_iter(100..131), Some("line"))?;
    save("ids", &texts, Some("id"))?;
    save("translated_ids", &Vec::from_iter((100..131).rev()), Some("id"))?;
    save("released", &texts, None)?;
    let mut renumbered = Bundle::load(directory.path("ids.safetensors"))?;
    renumbered.labels.reverse();
    renumbered.save(directory.path("renumbered.safetensors"), Precision::F64)?;

    assert_error_contains(compare_saved("lines", "translated", &[]), "--pair-by position");
    assert_figure(&compare_saved("lines", "translated", &["--pair-by", "position"])?, "rsa", 1.0);
    assert_error_contains(compare_saved("ids", "renumbered", &[]), "pass --pair-by text");
    assert_figure(&compare_saved("ids", "renumbered", &["--pair-by", "text"])?, "rsa", 1.0);
    assert_error_contains(
        compare_saved("ids", "released", &["--pair-by", "text"]),
        "released.safetensors: the file has no text hashes",
    );
    for (a, b, pairing) in [
        ("lines", "shuffled", "by text"),
        ("ids", "shuffled", "by text"),
        ("ids", "translated_ids", "by label"),
        ("released", "released", "by label"),
        ("released", "lines", "by position"),
    ] {
        let report = compare_saved(a, b, &[])?;
        assert_figure(&report, "rsa", 1.0);
        assert!(report.verdict.concat().contains(pairing), "{a} and {b}: {report:?}");
    }
    Ok(())
}

#[test]
fn distance_and_similarity_matrices_are_compared_by_their_upper_triangles() -> Result<()> {
    let (directory, a) = (TestDirectory::new(), draw_noise(20, 4, 1));
    let b = &a + draw_noise(20, 4, 2);
    let (a_distances, b_distances) = (compute_distances(&a), compute_distances(&b));
    let b_similarities = Mat::from_fn(20, 20, |i, j| (-b_distances[(i, j)]).exp());
    let b_upper = Mat::from_fn(20, 20, |i, j| if i < j { b_distances[(i, j)] } else { 0.0 });
    for (name, matrix) in [
        ("a", &a),
        ("b", &b),
        ("a_rdm", &a_distances),
        ("b_rdm", &b_distances),
        ("b_rsm", &b_similarities),
        ("b_upper", &b_upper),
    ] {
        write_npy(directory.path(&format!("{name}.npy")), matrix.as_ref())?;
    }
    // Item names that would otherwise mark metadata columns.
    let get_name = |item: usize| {
        ["class", "name", "group"].get(item).map_or(format!("w{item}"), |name| name.to_string())
    };
    let order = Vec::from_iter((0..20).map(|item| item * 7 % 20));
    let shuffled = compute_distances(&select_rows(b.as_ref(), &order)?);
    let header = Vec::from_iter((0..20).map(get_name)).join(",");
    let shuffled_header = Vec::from_iter(order.iter().map(|&item| get_name(item))).join(",");
    directory
        .write("a.csv", format_csv(&format!(",{header}"), &a_distances, |row| get_name(row) + ","));
    directory.write(
        "b.csv",
        format_csv(&format!(",{shuffled_header}"), &shuffled, |row| get_name(order[row]) + ","),
    );
    directory.write("no_index.csv", format_csv(&shuffled_header, &shuffled, |_| String::new()));

    let expected =
        spearman(&list_upper_triangle(&a_distances), &list_upper_triangle(&b_distances))?;
    for (a, b) in [
        ("a_rdm.npy", "b_rdm.npy"),
        ("a_rdm.npy", "b_rsm.npy"),
        ("a_rdm.npy", "b_upper.npy"),
        ("a.csv", "b.csv"),
        ("a.csv", "no_index.csv"),
    ] {
        assert_figure(&run_compare(&directory, a, b, &[])?, "rsa", expected);
    }
    let mixed = run_compare(&directory, "a.npy", "b_rdm.npy", &[])?;
    let cosines = Similarity::centred_cosine(a.as_ref())?;
    assert_figure(
        &mixed,
        "rsa",
        spearman(cosines.dissimilarities(), &list_upper_triangle(&b_distances))?,
    );
    assert_figure(&mixed, "cka", run_compare(&directory, "a.npy", "b.npy", &[])?.figures["cka"]);
    assert!(mixed.verdict.concat().contains("as a distance matrix"));
    Ok(())
}

#[test]
fn id_columns_do_not_make_noise_alike() -> Result<()> {
    let directory = TestDirectory::new();
    for (name, seed) in [("a", 1), ("b", 2)] {
        let rows = draw_noise(40, 3, seed);
        write_npy(directory.path(&format!("{name}.npy")), rows.as_ref())?;
        directory.write(
            &format!("{name}.csv"),
            format_csv(",id,code,x,y,z", &rows, |row| {
                format!("{row},{},{},", row + 100, row * row)
            }),
        );
    }
    assert_error_contains(run_compare(&directory, "a.csv", "b.csv", &[]), "--columns ignore=code");
    assert_error_contains(
        run_compare(&directory, "a.csv", "b.csv", &["--columns", "ignore=code,id=typo"]),
        "typo",
    );
    let report = run_compare(&directory, "a.csv", "b.csv", &["--columns", "ignore=code"])?;
    assert_eq!(report.figures, run_compare(&directory, "a.npy", "b.npy", &[])?.figures);
    assert_figure(&report, "alike", 0.0);
    Ok(())
}

#[test]
fn dependent_rows_inflate_no_p_value_and_leak_into_no_translator() -> Result<()> {
    let directory = TestDirectory::new();
    for (row_model, explanation) in [
        (RowModel::ScatteredRepeats(0.05), "were averaged"),
        (RowModel::AdjacentRepeats(0.05), "were averaged"),
        (RowModel::Autoregressive(0.95), "serially dependent"),
        (RowModel::Autoregressive(1.0), "serially dependent"),
    ] {
        write_sample(&directory, &Sample::draw(row_model, (150, 100), 0.0, 1))?;
        let report = run_compare(&directory, "a.npy", "b.npy", &[])?;
        assert_figure(&report, "alike", 0.0);
        assert!(
            ["rsa_p", "cka_p", "mutual_knn_p"].iter().all(|&name| report.figures[name] > 0.01),
            "{report:?}"
        );
        assert!(report.figures["top1"] < 3.5 * report.figures["top1_chance"], "{report:?}");
        assert!(report.verdict.concat().contains(explanation), "{report:?}");
    }
    Ok(())
}

#[test]
fn a_series_is_found_in_the_order_of_either_file() -> Result<()> {
    let (directory, sample) =
        (TestDirectory::new(), Sample::draw(RowModel::Autoregressive(1.0), (60, 5), 0.0, 1));
    let order = Vec::from_iter((0..60).map(|row| (row * row * 30 + row * 13) % 60));
    let shuffled = select_rows(sample.a.as_ref(), &order)?;
    directory.write("a.csv", format_csv("", &shuffled, |row| format!("t{},", order[row])));
    directory.write("b.csv", format_csv("", &sample.b, |row| format!("t{row},")));
    for (a, b) in [("a.csv", "b.csv"), ("b.csv", "a.csv")] {
        let report = run_compare(&directory, a, b, &[])?;
        assert!(
            report.verdict.concat().contains("serially dependent")
                && report.figures["alike"] == 0.0,
            "{report:?}"
        );
    }
    Ok(())
}

#[test]
fn groups_and_covariates_are_read_and_adjusted_for() -> Result<()> {
    let directory = TestDirectory::new();
    let sample = Sample::draw(RowModel::Grouped, (90, 10), 0.0, 1);
    write_sample(&directory, &sample)?;
    let lines = String::from_iter(
        sample.groups.iter().flatten().map(|group| format!("document {group}\n")),
    );
    directory.write("groups.txt", &lines);
    directory.write("groups.csv", format!("source\n{lines}"));
    assert_figure(&run_compare(&directory, "a.npy", "b.npy", &[])?, "alike", 1.0);
    for file in ["@groups.txt", "@groups.csv"] {
        assert_figure(
            &run_compare(&directory, "a.npy", "b.npy", &["--groups", file])?,
            "alike",
            0.0,
        );
    }
    directory.write("short.txt", "a\nb\n");
    assert_error_contains(
        run_compare(&directory, "a.npy", "b.npy", &["--groups", "@short.txt"]),
        "short.txt has 2 rows",
    );

    for (relation, expected) in [(0.0, 0.0), (0.7, 1.0)] {
        let sample = Sample::draw(RowModel::Covariate, (90, 10), relation, 1);
        write_sample(&directory, &sample)?;
        let lengths = sample.covariates.unwrap();
        directory.write("lengths.csv", format_csv("length", &lengths, |_| String::new()));
        write_npy(directory.path("lengths.npy"), lengths.transpose())?;
        assert_figure(&run_compare(&directory, "a.npy", "b.npy", &[])?, "alike", 1.0);
        for file in ["@lengths.csv", "@lengths.npy"] {
            assert_figure(
                &run_compare(&directory, "a.npy", "b.npy", &["--covariate", file])?,
                "alike",
                expected,
            );
        }
    }
    Ok(())
}

#[test]
fn three_distinct_rows_support_no_verdict() -> Result<()> {
    let (directory, items) = (TestDirectory::new(), Vec::from_iter((0..30).map(|row| row % 3)));
    write_npy(
        directory.path("a.npy"),
        select_rows(draw_noise(3, 5, 1).as_ref(), &items)?.as_ref(),
    )?;
    let report = run_compare(&directory, "a.npy", "a.npy", &[])?;
    assert_eq!((report.figures["alike"], report.figures["rsa_p"]), (0.0, 1.0));
    assert!(report.verdict[0].starts_with("Too few rows are independent"));
    Ok(())
}

#[test]
fn a_comparison_too_large_for_memory_is_refused_with_its_estimate() -> Result<()> {
    let estimate = MemoryEstimate::new(20_000, 8, true);
    estimate.ensure_fits(Some(16 << 30))?;
    assert_error_contains(
        estimate.ensure_fits(Some(4 << 30)),
        "GiB of memory, but 4.0 GiB is available",
    );
    if get_available_memory().is_some() {
        let directory = TestDirectory::new();
        write_npy(
            directory.path("a.npy"),
            Mat::from_fn(1_000_000, 1, |row, _| (row as f64).sin()).as_ref(),
        )?;
        assert_error_contains(
            run_compare(&directory, "a.npy", "a.npy", &[]),
            "1000000 rows needs about",
        );
    }
    Ok(())
}

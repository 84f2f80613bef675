//! A minijinja environment that behaves as transformers' Jinja2 sandbox does.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, Value};

use super::python::{call_method, create_error, dump_json, format_value};

pub(super) const TEMPLATE_NAME: &str = "chat";
/// Some templates write today's date. A fixed one, Llama 3's own, keeps runs repeatable.
const DATE: jiff::civil::Date = jiff::civil::date(2024, 7, 26);
/// A template comes with the model, so its execution must be bounded.
const MAX_INSTRUCTION_COUNT: u64 = 50_000_000;

pub(super) fn compile_template(source: &str) -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(MAX_INSTRUCTION_COUNT));
    environment.set_unknown_method_callback(call_method);
    environment.set_formatter(|output, state, value| match value.kind() {
        ValueKind::String | ValueKind::Undefined => {
            minijinja::escape_formatter(output, state, value)
        }
        _ => minijinja::escape_formatter(output, state, &format_value(value)?.into()),
    });
    environment
        .add_function("raise_exception", |reason: String| Err::<(), _>(create_error(reason)));
    environment.add_function("strftime_now", |format: String| {
        jiff::fmt::strtime::format(format, DATE.at(0, 0, 0, 0)).map_err(create_error)
    });
    environment.add_filter("tojson", dump_json);
    environment.add_filter("string", format_value);
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| value.is_undefined() || value.len().is_some());
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    environment.add_template_owned(TEMPLATE_NAME, replace_generation_tags(&source))?;
    Ok(environment)
}

/// `generation` blocks only mark the assistant's tokens for training. Like `with`, each is a scope.
fn replace_generation_tags(source: &str) -> String {
    let replace_tag = |piece: &str| {
        let (tag, _) = piece.split_once("%}")?;
        match tag.trim_matches(['-', '+']).trim() {
            "generation" | "endgeneration" => Some(piece.replacen("generation", "with", 1)),
            _ => None,
        }
    };
    let pieces = source.split("{%").map(|piece| replace_tag(piece).unwrap_or_else(|| piece.into()));
    pieces.collect::<Vec<_>>().join("{%")
}

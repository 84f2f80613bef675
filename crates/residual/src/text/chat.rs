//! Validates a chat and renders it, with control tokens in its messages kept as text.

use serde_json::{Map, Value};

use super::control::{ControlTokens, RenderedText};
use super::coverage::check_coverage;
use super::message::{get_role, simplify_message, validate_messages};
use super::template::Template;

/// How Jinja prints a content part in a template that expects a string.
const PRINTED_PART: &str = "'type': 'text'";

/// Renders a chat, and returns with it the variables that the template received.
///
/// A chat that the template fails on or renders incompletely is retried, with each message in
/// the form that all templates accept.
pub(super) fn render_chat(
    template: &Template,
    messages: &[Value],
    options: &Map<String, Value>,
    control_tokens: &ControlTokens,
) -> Result<(Value, RenderedText), String> {
    validate_messages(messages)?;
    validate_options(options)?;
    let try_render = |messages: &[Value]| {
        let variables = build_variables(messages, options);
        let text = template.render(&variables)?;
        let has_parts = messages.iter().any(|message| message["content"].is_array());
        if has_parts && text.contains(PRINTED_PART) {
            return Err("the chat template prints content parts as a list".to_owned());
        }
        check_coverage(template, &variables, &text)?;
        let escaped = control_tokens.render_escaped(template, &variables)?;
        Ok((variables, escaped.unwrap_or_else(|| text.into())))
    };
    try_render(messages).or_else(|reason| {
        let simplified: Vec<_> = messages.iter().map(simplify_message).collect();
        if simplified == messages { Err(reason) } else { try_render(&simplified) }
    })
}

fn build_variables(messages: &[Value], options: &Map<String, Value>) -> Value {
    let expects_reply = messages.last().is_some_and(|message| get_role(message) != "assistant");
    let mut variables = Map::from_iter([("add_generation_prompt".into(), expects_reply.into())]);
    variables.extend(options.clone());
    variables.insert("messages".into(), messages.into());
    variables.into()
}

fn validate_options(options: &Map<String, Value>) -> Result<(), String> {
    for name in ["tools", "documents"] {
        match options.get(name) {
            None | Some(Value::Null) => {}
            Some(Value::Array(items)) if items.iter().all(Value::is_object) => {}
            Some(_) => return Err(format!("`{name}` is not a list of objects")),
        }
    }
    Ok(())
}

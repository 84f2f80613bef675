//! Chat messages as the JSON objects that a template receives.

use serde_json::Value;

/// The names of a message's reasoning, in order of precedence.
pub(super) const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];

/// The role of a message that passed [`validate_messages`].
pub(super) fn get_role(message: &Value) -> &str {
    message["role"].as_str().unwrap_or_default()
}

/// The message's `content`, or the text of each of its content parts.
pub(super) fn get_texts(message: &Value) -> Vec<&str> {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().into_iter().collect(),
    }
}

/// Does what transformers does before it renders: removes null fields, and gives the reasoning
/// both names that templates read.
pub(super) fn normalize_message(message: &mut Value) {
    let Some(fields) = message.as_object_mut() else { return };
    fields.retain(|_, value| !value.is_null());
    if let Some(reasoning) = REASONING_FIELDS.iter().find_map(|&name| fields.get(name)).cloned() {
        let thinking = ("thinking".into(), reasoning.clone());
        *fields = [thinking].into_iter().chain(std::mem::take(fields)).collect();
        fields.insert("reasoning_content".into(), reasoning);
    }
}

/// The same message with a string for its content, and objects for its tool calls' arguments.
pub(super) fn simplify_message(message: &Value) -> Value {
    let mut message = message.clone();
    flatten_content(&mut message);
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
    for call in calls.into_iter().flatten() {
        if let Some(arguments) = call.pointer_mut("/function/arguments")
            && let Some(Ok(parsed @ Value::Object(_))) =
                arguments.as_str().map(serde_json::from_str)
        {
            *arguments = parsed;
        }
    }
    message
}

/// Replaces text parts, or a missing content, by one string.
pub(super) fn flatten_content(message: &mut Value) {
    let content = &message["content"];
    if content.is_null() || content.as_array().is_some_and(|parts| parts.iter().all(is_text_part)) {
        message["content"] = get_texts(message).concat().into();
    }
}

/// Checks the fields that every template relies on. Messages are counted from 1.
pub(super) fn validate_messages(messages: &[Value]) -> Result<(), String> {
    if messages.is_empty() {
        return Err("the chat has no messages".into());
    }
    for (number, message) in (1..).zip(messages) {
        validate_message(message).map_err(|predicate| format!("message {number} {predicate}"))?;
    }
    Ok(())
}

/// An error is the predicate of a sentence whose subject is the message.
fn validate_message(message: &Value) -> Result<(), String> {
    if !message.is_object() {
        return Err(format!("is {}, not an object", describe_type(message)));
    }
    if get_role(message).is_empty() {
        return Err("has no string in `role`".into());
    }
    match &message["tool_calls"] {
        Value::Null => {}
        Value::Array(calls) if calls.iter().all(Value::is_object) => {}
        _ => return Err("has `tool_calls` that are not a list of objects".into()),
    }
    match &message["content"] {
        Value::String(_) => Ok(()),
        Value::Array(parts) if parts.iter().all(is_text_part) => Ok(()),
        // Templates serialise a tool's result, whatever its type.
        _ if matches!(get_role(message), "tool" | "ipython") => Ok(()),
        Value::Array(_) => Err("has a content part that is not text".into()),
        Value::Null if get_role(message) == "assistant" && has_other_fields(message) => Ok(()),
        Value::Null => Err("has no `content`".into()),
        other => Err(format!("has {} in `content`, not a string", describe_type(other))),
    }
}

/// Whether an assistant's message has another field instead of content, such as tool calls.
fn has_other_fields(message: &Value) -> bool {
    let mut fields = message.as_object().into_iter().flatten();
    fields.any(|(name, value)| name != "role" && !value.is_null())
}

fn is_text_part(part: &Value) -> bool {
    part["text"].is_string() && part["type"] == "text"
}

/// The JSON type of `value`, with its article.
pub(super) fn describe_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

//! Checks that a chat template uses every part of a chat that carries meaning.
//!
//! A part is ignored if changing its text leaves the rendered chat the same.

use serde_json::Value;

use super::message::{REASONING_FIELDS, get_role};
use super::template::Template;

/// Message fields that are metadata and not text, as is any field that ends in `_id`.
const METADATA_FIELDS: [&str; 32] = [
    "annotations",
    "author",
    "cache_control",
    "country",
    "created",
    "created_at",
    "date",
    "finish_reason",
    "hashed_ip",
    "header",
    "id",
    "label",
    "lang",
    "language",
    "logprobs",
    "meta",
    "metadata",
    "model",
    "name",
    "object",
    "signature",
    "source",
    "state",
    "status",
    "stop_reason",
    "time",
    "timestamp",
    "tool_name",
    "type",
    "usage",
    "uuid",
    "weight",
];

/// A part of a chat that must reach the model.
struct Part {
    description: String,
    /// JSON pointers into the template's variables. The template must use one of these strings.
    pointers: Vec<String>,
}

/// `text` is what `template` renders for `variables`.
pub(super) fn check_coverage(
    template: &Template,
    variables: &Value,
    text: &str,
) -> Result<(), String> {
    // The caller reports that an empty text has no tokens.
    if text.is_empty() {
        return Ok(());
    }
    let parts = list_parts(variables, template.handles_reasoning);
    // One rendering suffices for most chats: each part becomes a probe, and every probe appears.
    let mut probed = variables.clone();
    for (index, part) in parts.iter().enumerate() {
        part.replace_text(&mut probed, &format_probe(index));
    }
    let probed_text = template.render(&probed).unwrap_or_default();
    for (index, part) in parts.iter().enumerate() {
        let probe = format_probe(index);
        if probed_text.contains(&probe) {
            continue;
        }
        let mut changed = variables.clone();
        part.replace_text(&mut changed, &probe);
        if template.render(&changed).is_ok_and(|changed_text| changed_text == text) {
            let description = &part.description;
            return Err(format!(
                "the chat template ignores {description}, which would never reach the model"
            ));
        }
    }
    Ok(())
}

/// Digits pass through every filter unchanged.
fn format_probe(index: usize) -> String {
    format!("58204917{index:07}3")
}

impl Part {
    /// The part at `pointer`. A tool or tool call that has a name is represented by that name.
    fn new(description: String, variables: &Value, pointer: &str) -> Self {
        let has_string =
            |pointer: &String| variables.pointer(pointer).is_some_and(Value::is_string);
        let name = ["/function/name", "/name"].map(|path| format!("{pointer}{path}"));
        let mut pointers = Vec::from_iter(name.into_iter().find(has_string));
        if let (true, Some(value)) = (pointers.is_empty(), variables.pointer(pointer)) {
            collect_string_pointers(value, pointer, &mut pointers);
        }
        Self { description, pointers }
    }

    fn replace_text(&self, variables: &mut Value, text: &str) {
        for pointer in &self.pointers {
            if let Some(value) = variables.pointer_mut(pointer) {
                *value = text.into();
            }
        }
    }
}

fn list_parts(variables: &Value, handles_reasoning: bool) -> Vec<Part> {
    let mut parts = Vec::new();
    for name in ["tools", "documents"] {
        for index in 0..variables[name].as_array().map_or(0, Vec::len) {
            let description = format!("entry {} of `{name}`", index + 1);
            parts.push(Part::new(description, variables, &format!("/{name}/{index}")));
        }
    }
    let messages = variables["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let last_turn = messages.iter().rposition(|m| matches!(get_role(m), "user" | "assistant"));
    for index in 0..messages.len() {
        let may_strip_reasoning = handles_reasoning && last_turn.is_some_and(|last| index < last);
        parts.extend(list_message_parts(variables, index, may_strip_reasoning));
    }
    parts.retain(|part| !part.pointers.is_empty());
    parts
}

fn list_message_parts(variables: &Value, index: usize, may_strip_reasoning: bool) -> Vec<Part> {
    let message = &variables["messages"][index];
    let (mut parts, mut reasoning) = (Vec::new(), None::<Part>);
    for (field, value) in message.as_object().into_iter().flatten() {
        if field == "role" || field.ends_with("_id") || METADATA_FIELDS.contains(&field.as_str()) {
            continue;
        }
        let pointer = join_pointer(&format!("/messages/{index}"), field);
        let create_part = |pointer: &str| {
            let (number, role) = (index + 1, get_role(message));
            Part::new(format!("`{field}` of message {number} (role {role:?})"), variables, pointer)
        };
        if REASONING_FIELDS.contains(&field.as_str()) {
            // These fields are aliases, so they are one part.
            let part = create_part(&pointer);
            match &mut reasoning {
                Some(first) if !first.pointers.is_empty() => first.pointers.extend(part.pointers),
                _ => reasoning = Some(part),
            }
        } else if let ("content" | "tool_calls", Some(items)) = (field.as_str(), value.as_array()) {
            parts.extend((0..items.len()).map(|item| create_part(&format!("{pointer}/{item}"))));
        } else {
            parts.push(create_part(&pointer));
        }
    }
    parts.extend(reasoning.filter(|_| !may_strip_reasoning));
    parts
}

/// Appends the pointer of each string in `value` that is not blank and is not a `type` tag.
fn collect_string_pointers(value: &Value, pointer: &str, pointers: &mut Vec<String>) {
    match value {
        Value::String(text) if !text.trim().is_empty() => pointers.push(pointer.into()),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_string_pointers(item, &format!("{pointer}/{index}"), pointers);
            }
        }
        Value::Object(fields) => {
            for (key, item) in fields.iter().filter(|(key, _)| *key != "type") {
                collect_string_pointers(item, &join_pointer(pointer, key), pointers);
            }
        }
        _ => {}
    }
}

fn join_pointer(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

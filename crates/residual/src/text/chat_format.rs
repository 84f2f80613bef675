//! Converting texts and chats to model inputs, with the chat template or as a plain transcript.

use conceptology_store::{Chat, ChatMessage, TextRecord, get_separator};
use serde::Serialize;
use serde_json::Value;

use crate::{Input, Model};

/// The prompt of a continuation that has none.
const NEUTRAL_PROMPT: &str = "Text:";
/// Message fields that hold identifiers or training weights. A transcript omits them.
const METADATA_FIELDS: [&str; 4] = ["id", "tool_call_id", "weight", "loss"];

/// How a chat becomes an [`Input`]: through the model's chat template, or as a plain transcript.
/// The default is a transcript, which any model accepts.
///
/// ```
/// use conceptology_residual::{ChatFormat, Input, store::TextRecord};
///
/// let chat = TextRecord::from_user("Is the sea calm?");
/// assert_eq!(ChatFormat::default().format_record(&chat), Input::from("Q: Is the sea calm?\nA:"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ChatFormat {
    /// Whether chats go through the chat template, with `enable_thinking` off.
    pub use_template: bool,
    /// The system message of chats that have none.
    pub system_message: Option<String>,
}

impl ChatFormat {
    /// Uses the chat template if each of `models` has one.
    pub fn for_models(models: &[&Model]) -> Self {
        let use_template = models.iter().all(|model| model.has_chat_template());
        Self { use_template, system_message: None }
    }

    /// The input for a whole text or chat.
    pub fn format_record(&self, record: &TextRecord) -> Input {
        match record {
            TextRecord::Text(text) => text.into(),
            TextRecord::Chat(chat) => self.format_chat(chat),
        }
    }

    /// The input that continuations are scored after: `prompt`, or else `Text:`.
    pub fn format_prompt(&self, prompt: Option<&TextRecord>) -> Input {
        prompt.map_or_else(|| NEUTRAL_PROMPT.into(), |prompt| self.format_record(prompt))
    }

    /// `text`, after the separator that joins it to `prompt`.
    pub fn format_continuation(&self, prompt: Option<&TextRecord>, text: &str) -> String {
        let separator = match prompt {
            Some(TextRecord::Chat(_)) if self.use_template => "",
            Some(TextRecord::Text(prompt)) => get_separator(prompt, text),
            _ => " ",
        };
        format!("{separator}{text}")
    }

    /// The input for one `side` of a contrast after its `prompt`. A side that is plain text becomes
    /// the [`Input::answer`], so that pooling excludes the prompt.
    pub fn format_side(&self, prompt: Option<&TextRecord>, side: &TextRecord) -> Input {
        match (prompt, side) {
            (None, _) => self.format_record(side),
            (Some(_), TextRecord::Text(text)) => {
                self.format_prompt(prompt).answer(self.format_continuation(prompt, text))
            }
            (Some(prompt), TextRecord::Chat(reply)) => {
                let mut chat = prompt.clone().into_chat("user");
                chat.messages.extend(reply.messages.iter().cloned());
                self.format_chat(&chat)
            }
        }
    }

    fn format_chat(&self, chat: &Chat) -> Input {
        let system = self.system_message.as_ref().filter(|_| !chat.has_role("system"));
        let system = system.map(|text| ChatMessage::new("system", text));
        let messages = system.iter().chain(&chat.messages);
        if !self.use_template {
            let tools = chat.tools.iter().map(|tool| format!("Tool: {tool}"));
            let mut lines: Vec<_> = tools.chain(messages.map(format_transcript_line)).collect();
            lines.extend((!chat.is_answered()).then(|| "A:".into()));
            return lines.join("\n").into();
        }
        // A reasoning model would otherwise spend its token limit on reasoning.
        let input = Input::chat_json(messages.map(ChatMessage::to_json).collect())
            .template_option("enable_thinking", false);
        if chat.tools.is_empty() {
            input
        } else {
            input.template_option("tools", chat.tools.clone())
        }
    }
}

/// A message with all of its fields, such as `A: (reasoning: It rains.) Take a coat.`
fn format_transcript_line(message: &ChatMessage) -> String {
    let speaker = match message.role.as_str() {
        "user" => "Q:".into(),
        "assistant" => "A:".into(),
        "system" => String::new(),
        role => format!("{role}:"),
    };
    let (mut prefix_parts, mut content_parts) = (vec![speaker], vec![message.content.clone()]);
    for (key, value) in &message.fields {
        if METADATA_FIELDS.contains(&key.as_str()) || value == "" {
            continue;
        } else if ChatMessage::REASONING_FIELDS.contains(&key.as_str()) {
            prefix_parts.push(format!("(reasoning: {})", format_value(value)));
        } else if let ("tool_calls", Value::Array(calls)) = (key.as_str(), value) {
            content_parts.extend(calls.iter().map(format_tool_call));
        } else {
            content_parts.push(format!("({key}: {})", format_value(value)));
        }
    }
    let parts: Vec<_> =
        prefix_parts.into_iter().chain(content_parts).filter(|part| !part.is_empty()).collect();
    parts.join(" ")
}

fn format_tool_call(call: &Value) -> String {
    let function = call.get("function").unwrap_or(call);
    match (function["name"].as_str(), function.get("arguments")) {
        (Some(name), Some(arguments)) => format!("{name}({})", format_value(arguments)),
        _ => format_value(function),
    }
}

fn format_value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

//! Texts and chats, before any model's template.

use serde_json::{Map, Value, json};

/// The keys that may hold a message's speaker, and its text.
const ROLE_KEYS: [&str; 2] = ["role", "from"];
const CONTENT_KEYS: [&str; 4] = ["content", "value", "text", "parts"];

/// Plain text or a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TextRecord {
    /// Text that is run as it is.
    Text(String),
    /// Messages for a chat template.
    Chat(Chat),
}

/// The messages of a chat, and the tools that it offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chat {
    /// In order.
    pub messages: Vec<ChatMessage>,
    /// Tool definitions, as the data set gives them.
    pub tools: Vec<Value>,
}

/// One turn of a [`Chat`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatMessage {
    /// `system`, `user`, `assistant`, `tool`, or another role that a template knows.
    pub role: String,
    /// The text. It may be empty in a turn that calls tools.
    pub content: String,
    /// Every other field that is not null, such as `tool_calls` or `reasoning_content`.
    pub fields: Map<String, Value>,
}

impl TextRecord {
    /// A chat of one user's turn.
    pub fn from_user(text: &str) -> Self {
        Self::Chat(Chat::new(vec![ChatMessage::new("user", text)]))
    }

    /// The text, or the content of the last message.
    pub fn get_last_text(&self) -> &str {
        self.get_texts().pop().unwrap_or_default()
    }

    /// The text, or the content of each message.
    pub fn get_texts(&self) -> Vec<&str> {
        match self {
            Self::Text(text) => vec![text],
            Self::Chat(chat) => chat.messages.iter().map(|message| &*message.content).collect(),
        }
    }

    /// Whether `text`, less surrounding space, occurs in the text or in a message.
    pub fn contains_text(&self, text: &str) -> bool {
        self.get_texts().iter().any(|own| own.contains(text.trim()))
    }

    /// Whether this is a chat.
    pub fn is_chat(&self) -> bool {
        matches!(self, Self::Chat(_))
    }

    /// The chat, or else a chat in which `role` says the text.
    pub fn into_chat(self, role: &str) -> Chat {
        match self {
            Self::Text(text) => Chat::new(vec![ChatMessage::new(role, text)]),
            Self::Chat(chat) => chat,
        }
    }
}

impl Chat {
    /// A chat without tools.
    pub fn new(messages: Vec<ChatMessage>) -> Self {
        Self { messages, tools: Vec::new() }
    }

    /// Whether any message is from `role`.
    pub fn has_role(&self, role: &str) -> bool {
        self.messages.iter().any(|message| message.role == role)
    }

    /// Whether the last message is the assistant's.
    pub fn is_answered(&self) -> bool {
        self.messages.last().is_some_and(|message| message.role == "assistant")
    }

    /// Parses a list of messages, one message, or an object with `messages` and perhaps `tools`.
    pub(super) fn parse(value: Value) -> Result<Self, String> {
        let items = match value {
            Value::Array(items) => items,
            Value::Object(fields) if fields.contains_key("messages") => {
                return Self::parse_wrapper(fields);
            }
            message => vec![message],
        };
        let parse_item = |(number, item): (usize, Value)| {
            ChatMessage::parse(item).map_err(|reason| format!("message {number} {reason}"))
        };
        let messages: Vec<_> = (1..).zip(items).map(parse_item).collect::<Result<_, _>>()?;
        if messages.iter().all(|turn| turn.content.trim().is_empty() && turn.fields.is_empty()) {
            return Err("the chat has no message with content".into());
        }
        Ok(Self::new(messages))
    }

    fn parse_wrapper(mut fields: Map<String, Value>) -> Result<Self, String> {
        let mut chat = Self::parse(fields.shift_remove("messages").unwrap_or_default())?;
        for (key, value) in fields {
            match (key.as_str(), value) {
                (_, Value::Null) => {}
                ("tools", Value::Array(tools)) => chat.tools = tools,
                _ => return Err(format!("field {key:?} beside messages must be a column")),
            }
        }
        Ok(chat)
    }
}

impl ChatMessage {
    /// The keys of [`ChatMessage::fields`] that hold a model's reasoning.
    pub const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "thinking"];

    /// A message with no other fields.
    pub fn new(role: &str, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into(), fields: Map::new() }
    }

    /// The object that a chat template takes.
    pub fn to_json(&self) -> Value {
        let mut object = Map::new();
        object.insert("role".into(), self.role.as_str().into());
        object.insert("content".into(), self.content.as_str().into());
        object.extend(self.fields.clone());
        Value::Object(object)
    }

    /// An error is a predicate whose subject is the message.
    fn parse(value: Value) -> Result<Self, String> {
        const MISSING_KEYS: &str = "needs a role and content";
        let Value::Object(mut fields) = value else { return Err(MISSING_KEYS.into()) };
        // Arrow gives every message the keys of all, and templates test for a key's presence.
        fields
            .retain(|_, value| !value.is_null() && value.as_array().is_none_or(|v| !v.is_empty()));
        let is_sharegpt = !fields.contains_key("role");
        let speaker = ROLE_KEYS.iter().find_map(|key| fields.shift_remove(*key));
        let Some(Value::String(speaker)) = speaker else { return Err(MISSING_KEYS.into()) };
        let content = match CONTENT_KEYS.iter().find_map(|key| fields.shift_remove(*key)) {
            Some(content) => join_content_parts(content)?,
            None if fields.contains_key("tool_calls") => String::new(),
            None => return Err(MISSING_KEYS.into()),
        };
        let unsupported_keys = ["image", "images", "audio", "function_call", "refusal"];
        let mut extra_keys = unsupported_keys.iter().chain(&CONTENT_KEYS);
        if let Some(key) = extra_keys.find(|key| fields.contains_key(**key)) {
            return Err(format!("has the field {key:?}, which chat templates do not take"));
        }
        if speaker == "function_call" {
            fields.insert("tool_calls".into(), parse_function_calls(&content)?);
            return Ok(Self { role: "assistant".into(), content: String::new(), fields });
        }
        let role = match find_standard_role(&speaker) {
            Some(role) => role.into(),
            None if is_sharegpt => return Err(format!("is from the unknown speaker {speaker:?}")),
            None => speaker,
        };
        Ok(Self { role, content, fields })
    }
}

/// Whether `value` is meant as a chat, valid or not.
pub(super) fn is_chat_like(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_message_like),
        _ => is_message_like(value) || value.get("messages").is_some_and(is_chat_like),
    }
}

/// Whether `value` is an object whose speaker is a role of a chat.
pub(super) fn is_message_like(value: &Value) -> bool {
    ROLE_KEYS
        .iter()
        .filter_map(|key| value[key].as_str())
        .any(|speaker| speaker == "developer" || find_standard_role(speaker).is_some())
}

fn find_standard_role(speaker: &str) -> Option<&'static str> {
    match speaker.trim().to_lowercase().as_str() {
        "system" => Some("system"),
        "user" | "human" | "prompter" => Some("user"),
        "assistant" | "gpt" | "chatgpt" | "bard" | "bing" | "bot" | "ai" | "model" => {
            Some("assistant")
        }
        "tool" | "observation" | "function_response" => Some("tool"),
        _ => None,
    }
}

/// Text parts are concatenated, as the templates that take parts do.
fn join_content_parts(content: Value) -> Result<String, String> {
    match content {
        Value::String(text) => Ok(text),
        Value::Array(parts) => parts.into_iter().map(join_content_parts).collect(),
        Value::Object(part) => {
            let part_type = part.get("type").and_then(Value::as_str).unwrap_or("text");
            match (part_type, part.get("text")) {
                ("text" | "input_text" | "output_text", Some(Value::String(text))) => {
                    Ok(text.clone())
                }
                ("text", _) => Err("has a content part without text".into()),
                _ => Err(format!("has a content part of type {part_type:?}; only text is read")),
            }
        }
        other => Err(format!("has the content {other}, which is not a string")),
    }
}

/// ShareGPT's `function_call` turn holds one call or a list of calls as JSON text.
fn parse_function_calls(content: &str) -> Result<Value, String> {
    let calls = match serde_json::from_str(content) {
        Ok(Value::Array(calls)) => calls,
        Ok(call) => vec![call],
        Err(error) => return Err(format!("is a function call with invalid JSON: {error}")),
    };
    Ok(calls.into_iter().map(|call| json!({"type": "function", "function": call})).collect())
}

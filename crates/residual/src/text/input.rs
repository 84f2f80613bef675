//! A model's input: plain text or a chat, with or without an answer.

use serde::{Deserialize, Serialize};

use super::encoded::Encoded;
use super::message::get_texts;

/// Plain text, a chat or token ids. Strings convert to it, so most calls never name it.
///
/// ```
/// use conceptology_residual::{Input, Message, Model};
///
/// let model = Model::load("tests/fixtures/llama")?;
/// let question = Input::chat([Message::system("Be brief."), Message::user("Is the sea calm?")]);
/// let encoded = model.run().encode(&[question.answer("It is.")])?;
/// assert_eq!(model.decode(encoded[0].pooled_ids())?, "It is.");
/// # Ok::<(), conceptology_residual::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Input {
    pub(crate) prompt: Prompt,
    pub(crate) answer: Option<String>,
    pub(super) options: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Prompt {
    Text(String),
    Chat(Vec<serde_json::Value>),
    Encoded(Encoded),
}

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// `system`, `user`, `assistant`, or another role that the model's template knows.
    pub role: String,
    /// The message's text.
    pub content: String,
}

impl Input {
    /// A chat in the model's own template, with the ids that transformers gives it. Unless the
    /// last message is the assistant's, it ends where the assistant would begin.
    ///
    /// A control token inside a message is encoded as text. Encoding fails if the template
    /// ignores a message, such as a system turn.
    pub fn chat(messages: impl IntoIterator<Item = Message>) -> Self {
        Self::chat_json(messages.into_iter().map(|message| serde_json::json!(message)).collect())
    }

    /// As [`Input::chat`], for messages that are JSON objects. Every field reaches the template,
    /// in key order. Tools go in the [template option](Input::template_option) `tools`.
    ///
    /// As in transformers, a field that is null counts as absent. Encoding fails if a message is
    /// malformed, or if the template ignores a field that carries meaning, such as `tool_calls`.
    ///
    /// ```
    /// use conceptology_residual::{Input, Model};
    /// use serde_json::json;
    ///
    /// let model = Model::load("tests/fixtures/llama")?;
    /// let chat = Input::chat_json(vec![json!({"role": "user", "content": "Is the sea calm?"})]);
    /// let no_role = Input::chat_json(vec![json!({"content": "Is the sea calm?"})]);
    /// assert_eq!(model.run().encode(&[chat, no_role]).unwrap_err().text(), Some(1));
    /// # Ok::<(), conceptology_residual::Error>(())
    /// ```
    pub fn chat_json(messages: Vec<serde_json::Value>) -> Self {
        Self::new(Prompt::Chat(messages))
    }

    /// Appends `answer`, as if the model had generated it. Only its tokens are pooled. After plain
    /// text it usually needs a leading space.
    pub fn answer(self, answer: impl Into<String>) -> Self {
        Self { answer: Some(answer.into()), ..self }
    }

    /// Sets a variable of the chat template, such as Qwen3's `enable_thinking`.
    pub fn template_option(mut self, name: &str, value: impl Into<serde_json::Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    fn new(prompt: Prompt) -> Self {
        Self { prompt, answer: None, options: serde_json::Map::new() }
    }

    /// The plain text, or the text of each message. The answer is excluded.
    pub(crate) fn list_texts(&self) -> Vec<&str> {
        match &self.prompt {
            Prompt::Text(text) => vec![text],
            Prompt::Chat(messages) => messages.iter().flat_map(get_texts).map(str::trim).collect(),
            Prompt::Encoded(_) => Vec::new(),
        }
    }

    /// The start of the last text, to identify the input in an error.
    pub(crate) fn format_excerpt(&self) -> String {
        let text = self.list_texts().pop().unwrap_or("token ids");
        match text.char_indices().nth(40) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.into(),
        }
    }
}

impl<T: AsRef<str>> From<T> for Input {
    fn from(text: T) -> Self {
        Self::new(Prompt::Text(text.as_ref().into()))
    }
}

impl From<Encoded> for Input {
    fn from(encoded: Encoded) -> Self {
        Self::new(Prompt::Encoded(encoded))
    }
}

impl Message {
    /// Instructions for the whole chat.
    pub fn system(content: impl Into<String>) -> Self {
        Self { role: "system".into(), content: content.into() }
    }

    /// The user's turn.
    pub fn user(content: impl Into<String>) -> Self {
        Self { role: "user".into(), content: content.into() }
    }

    /// The model's turn.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self { role: "assistant".into(), content: content.into() }
    }
}

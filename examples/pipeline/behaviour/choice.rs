//! One test item of a behaviour.

use conceptology_steering::TextPair;
use conceptology_store::{Location, TextRecord};

/// A prompt, and continuations with and without a behaviour. They relate to the prompt as the sides
/// of a [`TextPair`] do.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The text that is continued, or the chat that is answered.
    pub prompt: Option<TextRecord>,
    /// The continuations that show the behaviour.
    pub positive: Vec<TextRecord>,
    /// The continuations that do not.
    pub negative: Vec<TextRecord>,
    /// The file and line, for error messages.
    pub location: Option<Location>,
}

impl Choice {
    /// A choice between continuations or replies that are plain text.
    pub fn new(prompt: TextRecord, positive: Vec<String>, negative: Vec<String>) -> Self {
        let [positive, negative] =
            [positive, negative].map(|texts| texts.into_iter().map(TextRecord::Text).collect());
        Self { prompt: Some(prompt), positive, negative, location: None }
    }

    /// Whether the prompt or any continuation is a chat.
    pub fn is_chat(&self) -> bool {
        self.prompt.iter().chain(&self.positive).chain(&self.negative).any(TextRecord::is_chat)
    }
}

impl From<TextPair> for Choice {
    fn from(TextPair { prompt, positive, negative, location, .. }: TextPair) -> Self {
        let (positive, negative) = (vec![positive], vec![negative]);
        Self { prompt, positive, negative, location: Some(location) }
    }
}

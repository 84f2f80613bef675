//! Added tokens: the strings that become one id before the tokenizer's model sees the text.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct AddedToken {
    pub content: String,
    #[serde(default)]
    pub special: bool,
    /// Only `tokenizer.json` declares the id in this field.
    #[serde(default)]
    pub id: u32,
    #[serde(default)]
    single_word: bool,
    #[serde(default)]
    lstrip: bool,
    #[serde(default)]
    rstrip: bool,
    /// The default is the opposite of `special`.
    normalized: Option<bool>,
}

impl AddedToken {
    pub fn new(content: impl Into<String>, special: bool) -> Self {
        Self { content: content.into(), special, ..Self::default() }
    }

    /// A special token, from a string or from an object with `content` and flags.
    pub fn parse_special(value: &Value) -> Result<Self, String> {
        match value {
            Value::String(content) => Ok(Self::new(content, true)),
            Value::Object(_) => match Self::deserialize(value) {
                Ok(token) => Ok(Self { special: true, ..token }),
                Err(error) => Err(error.to_string()),
            },
            other => Err(format!("{other} is not a token")),
        }
    }

    /// Sets `special` and leaves the token's matching unchanged.
    pub fn mark_special(&mut self) {
        self.normalized = Some(self.is_normalized());
        self.special = true;
    }

    /// An entry of `added_tokens`. The tokenizers crate numbers entries in order and ignores `id`.
    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id, "content": self.content, "single_word": self.single_word,
            "lstrip": self.lstrip, "rstrip": self.rstrip, "normalized": self.is_normalized(),
            "special": self.special,
        })
    }

    fn is_normalized(&self) -> bool {
        self.normalized.unwrap_or(!self.special)
    }
}

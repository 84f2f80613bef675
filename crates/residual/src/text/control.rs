//! Keeps control tokens that appear inside a chat's messages as text.
//!
//! Each is replaced by a placeholder while the template runs, and is then tokenized separately from
//! the surrounding text, as transformers does under `sanitize_control_tokens`.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use serde_json::Value;

use super::added::AddedToken;
use super::message::{flatten_content, get_role, get_texts};
use super::settings::TokenizerSettings;
use super::template::{ChatTemplates, Template};
use crate::Result;
use crate::config::ConfigFile;

/// A placeholder is a prefix and an index, all digits, which pass through every filter unchanged.
const FIRST_PLACEHOLDER_PREFIX: u64 = 9_731_804_652_000_000;
const PLACEHOLDER_INDEX_WIDTH: usize = 9;

/// A text to tokenize.
pub(crate) struct RenderedText {
    pub text: String,
    /// The byte ranges of `text`, in order, that match a control token and must be encoded as text.
    pub(super) literal_spans: Vec<Range<usize>>,
}

impl From<String> for RenderedText {
    fn from(text: String) -> Self {
        Self { text, literal_spans: Vec::new() }
    }
}

impl RenderedText {
    pub fn with_suffix(&self, suffix: &str) -> Self {
        Self { text: format!("{}{suffix}", self.text), literal_spans: self.literal_spans.clone() }
    }
}

pub(super) struct ControlTokens {
    /// Each control token, and whether it delimits turns.
    is_delimiter_by_token: HashMap<String, bool>,
    byte_lengths: BTreeSet<usize>,
    is_first_byte: [bool; 256],
}

impl ControlTokens {
    /// The special tokens, those in `chat_control_tokens`, and any other added token that
    /// delimits turns, such as DeepSeek's `<｜User｜>`.
    pub fn select(
        tokens: &[AddedToken],
        settings: &TokenizerSettings,
        config: &ConfigFile,
        templates: &ChatTemplates,
    ) -> Result<Self> {
        let listed_tokens =
            config.parse_setting::<Option<Vec<String>>>("chat_control_tokens")?.unwrap_or_default();
        let sample = templates.render_sample();
        let mut control = Self {
            is_delimiter_by_token: HashMap::new(),
            byte_lengths: BTreeSet::new(),
            is_first_byte: [false; 256],
        };
        for AddedToken { content, special, .. } in tokens {
            let is_delimiter = settings.get_named_token("eos_token") == Some(content)
                || sample.as_ref().map_or(*special, |sample| sample.contains(content));
            // Added words and whitespace are ordinary text, even if the template writes them.
            let is_markup = content.chars().nth(1).is_some()
                && content.contains(|c: char| !c.is_alphanumeric() && !c.is_whitespace());
            if *special || listed_tokens.contains(content) || is_delimiter && is_markup {
                control.is_delimiter_by_token.insert(content.clone(), is_delimiter);
                control.byte_lengths.insert(content.len());
                control.is_first_byte[usize::from(content.as_bytes()[0])] = true;
            }
        }
        Ok(control)
    }

    pub fn contains(&self, token: &str) -> bool {
        self.is_delimiter_by_token.contains_key(token)
    }

    /// Renders `variables` with their control tokens marked as text. `None` if they have none.
    pub fn render_escaped(
        &self,
        template: &Template,
        variables: &Value,
    ) -> Result<Option<RenderedText>, String> {
        let mut prefix = FIRST_PLACEHOLDER_PREFIX;
        loop {
            let mut escaper = Escaper { control: self, prefix: prefix.to_string(), tokens: vec![] };
            let escaped = escaper.escape_variables(variables.clone());
            if escaper.tokens.is_empty() {
                return Ok(None);
            }
            if !variables.to_string().contains(&escaper.prefix) {
                return escaper.restore_tokens(&template.render(&escaped)?).map(Some);
            }
            prefix += 1;
        }
    }

    /// The first control token in `text`, and the longest of those that start there.
    fn find_token(&self, text: &str, delimiters_only: bool) -> Option<Range<usize>> {
        let is_match = |span: &Range<usize>| {
            let entry = text.get(span.clone()).and_then(|s| self.is_delimiter_by_token.get(s));
            entry.is_some_and(|&is_delimiter| is_delimiter || !delimiters_only)
        };
        let bytes = text.bytes().enumerate();
        bytes.filter(|&(_, byte)| self.is_first_byte[usize::from(byte)]).find_map(|(start, _)| {
            self.byte_lengths.iter().rev().map(|length| start..start + length).find(is_match)
        })
    }
}

struct Escaper<'a> {
    control: &'a ControlTokens,
    prefix: String,
    /// The token that each placeholder replaces.
    tokens: Vec<String>,
}

impl Escaper<'_> {
    fn escape_variables(&mut self, mut variables: Value) -> Value {
        for (name, value) in variables.as_object_mut().into_iter().flatten() {
            match (name.as_str(), value) {
                ("messages", Value::Array(messages)) => {
                    messages.iter_mut().for_each(|message| self.escape_message(message));
                }
                // An option such as `eos_token` is meant as a token.
                _ if name.ends_with("_token") => {}
                (_, value) => self.escape_value(value, false),
            }
        }
        variables
    }

    fn escape_message(&mut self, message: &mut Value) {
        if self.has_token_across_parts(message) {
            flatten_content(message);
        }
        let is_assistant = get_role(message) == "assistant";
        for (field, value) in message.as_object_mut().into_iter().flatten() {
            // Assistant content keeps markup such as thinking tags, but cannot end a turn.
            self.escape_value(value, is_assistant && field == "content");
        }
    }

    /// Whether a template that joins the content parts of `message` would complete a token.
    fn has_token_across_parts(&self, message: &Value) -> bool {
        let texts = get_texts(message);
        if texts.len() < 2 {
            return false;
        }
        let count_tokens = |mut text: &str| {
            let mut count = 0;
            while let Some(span) = self.control.find_token(text, false) {
                (text, count) = (&text[span.end..], count + 1);
            }
            count
        };
        let trimmed: String = texts.iter().map(|text| text.trim()).collect();
        let joined_count = count_tokens(&texts.concat()).max(count_tokens(&trimmed));
        joined_count > texts.into_iter().map(count_tokens).sum()
    }

    fn escape_value(&mut self, value: &mut Value, delimiters_only: bool) {
        match value {
            Value::String(text) => *text = self.escape_text(text, delimiters_only),
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.escape_value(item, delimiters_only));
            }
            Value::Object(fields) => {
                for (key, mut item) in std::mem::take(fields) {
                    self.escape_value(&mut item, delimiters_only);
                    fields.insert(self.escape_text(&key, delimiters_only), item);
                }
            }
            _ => {}
        }
    }

    fn escape_text(&mut self, mut text: &str, delimiters_only: bool) -> String {
        let mut escaped = String::new();
        while let Some(span) = self.control.find_token(text, delimiters_only) {
            let (before, prefix, index) = (&text[..span.start], &self.prefix, self.tokens.len());
            escaped += &format!("{before}{prefix}{index:0PLACEHOLDER_INDEX_WIDTH$}");
            self.tokens.push(text[span.clone()].into());
            text = &text[span.end..];
        }
        escaped + text
    }

    fn restore_tokens(&self, escaped: &str) -> Result<RenderedText, String> {
        let mut pieces = escaped.split(&self.prefix);
        let mut rendered = RenderedText::from(pieces.next().unwrap_or_default().to_owned());
        for piece in pieces {
            let parse_placeholder = |(index, rest): (&str, _)| {
                Some((self.tokens.get(index.parse::<usize>().ok()?)?, rest))
            };
            let (token, rest) = piece
                .split_at_checked(PLACEHOLDER_INDEX_WIDTH)
                .and_then(parse_placeholder)
                .ok_or("the chat template truncates a control token in a message")?;
            let start = rendered.text.len();
            rendered.literal_spans.push(start..start + token.len());
            rendered.text.extend([token.as_str(), rest]);
        }
        Ok(rendered)
    }
}

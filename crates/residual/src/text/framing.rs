//! Encodes an input with the tokens that its protocol or chat template puts around the text.

use serde_json::Value;

use super::chat::render_chat;
use super::control::RenderedText;
use super::encoded::Encoded;
use super::input::{Input, Prompt};
use super::message::{get_role, get_texts};
use super::tokenizer::Tokenizer;
use crate::{Error, Protocol, Result};

/// An encoded prompt, to which any answer can be appended.
pub(crate) struct FramedPrompt {
    /// The text, or the rendered chat, that was tokenized.
    pub rendered: RenderedText,
    /// The position of the first token of `rendered`.
    pub text_start: usize,
    /// Without `suffix_ids`.
    encoded: Encoded,
    suffix_ids: Vec<u32>,
    protocol: Protocol,
}

impl FramedPrompt {
    fn new(
        rendered: RenderedText,
        ids: Vec<u32>,
        content_start: usize,
        protocol: Protocol,
    ) -> Self {
        let content = content_start..ids.len();
        let encoded = Encoded { pooled: content.clone(), content, prompt_length: ids.len(), ids };
        Self { rendered, text_start: 0, encoded, suffix_ids: Vec::new(), protocol }
    }
}

impl Tokenizer {
    /// `index` identifies `input` in errors.
    pub fn frame_input(
        &self,
        index: usize,
        input: &Input,
        protocol: Protocol,
    ) -> Result<FramedPrompt> {
        let mut framed = match &input.prompt {
            Prompt::Text(text) => self.frame_text(text, protocol)?,
            Prompt::Chat(messages) => self.frame_chat(index, messages, input, protocol)?,
            Prompt::Encoded(encoded) => {
                return Ok(FramedPrompt {
                    text_start: encoded.ids.len(),
                    encoded: encoded.clone(),
                    ..FramedPrompt::new(String::new().into(), Vec::new(), 0, protocol)
                });
            }
        };
        if protocol == Protocol::Paper && !framed.encoded.content.is_empty() {
            framed.encoded = Encoded::new(framed.encoded.ids);
        }
        Ok(framed)
    }

    fn frame_text(&self, text: &str, protocol: Protocol) -> Result<FramedPrompt> {
        let (mut ids, mut suffix_ids) = (self.prefix_ids.clone(), self.suffix_ids.clone());
        let text_ids = self.encode_text(text)?;
        // A text that starts with the leading special token does not get a second one.
        let text_ids = text_ids.strip_prefix(ids.as_slice()).unwrap_or(&text_ids);
        if protocol == Protocol::Default && !self.is_encoder {
            // Encoded separately, so that the newline cannot merge with the text's first token.
            ids.extend(self.encode_text("\n")?);
            suffix_ids.clear();
        }
        let text_start = ids.len();
        ids.extend(text_ids);
        let framed = FramedPrompt::new(text.to_owned().into(), ids, text_start, protocol);
        Ok(FramedPrompt { suffix_ids, text_start, ..framed })
    }

    /// A chat's framing is every token before the content of its first non-system message.
    fn frame_chat(
        &self,
        index: usize,
        messages: &[Value],
        input: &Input,
        protocol: Protocol,
    ) -> Result<FramedPrompt> {
        let template = self
            .templates
            .select_template(&input.options)
            .map_err(|reason| Error::ChatTemplate { model: self.model_name.clone(), reason })?;
        let refuse_chat =
            |reason| Error::InvalidChat { model: self.model_name.clone(), index, reason };
        let (mut variables, rendered) =
            render_chat(template, messages, &input.options, &self.control_tokens)
                .map_err(refuse_chat)?;
        let ids = self.encode_rendered(&rendered)?;

        // The framing is the prefix that stays the same when that message has different content.
        let message_index =
            messages.iter().position(|message| get_role(message) != "system").unwrap_or(0);
        let starts_with_x =
            get_texts(&messages[message_index]).concat().trim_start().starts_with('x');
        variables["messages"][message_index]["content"] =
            if starts_with_x { "0" } else { "x" }.into();
        let probe = match self.control_tokens.render_escaped(template, &variables) {
            Ok(None) => template.render(&variables).map(RenderedText::from),
            Ok(Some(escaped)) => Ok(escaped),
            Err(reason) => Err(reason),
        };
        let probe_ids = self.encode_rendered(&probe.map_err(refuse_chat)?)?;
        let common_length = ids.iter().zip(&probe_ids).take_while(|(a, b)| a == b).count();
        let content_start = common_length.max(1).min(ids.len().saturating_sub(1));
        Ok(FramedPrompt::new(rendered, ids, content_start, protocol))
    }

    /// Appends `answer` and the trailing special tokens. The pooled range is empty if `answer`
    /// has no tokens, or if there is no answer and the text has none.
    pub fn complete_encoding(
        &self,
        framed: &FramedPrompt,
        answer: Option<&str>,
    ) -> Result<Encoded> {
        let mut encoded = framed.encoded.clone();
        if let Some(answer) = answer {
            // Tokenized in context, unless that would change the prompt's tokens.
            let joined_ids = self.encode_rendered(&framed.rendered.with_suffix(answer))?;
            let answer_ids = match joined_ids.strip_prefix(&encoded.ids[framed.text_start..]) {
                Some(answer_ids) => answer_ids.to_vec(),
                None => self.encode_text(answer)?,
            };
            encoded.prompt_length = encoded.ids.len();
            encoded = encoded.append_ids(&answer_ids);
            encoded.pooled = encoded.prompt_length..encoded.ids.len();
        }
        encoded.ids.extend(&framed.suffix_ids);
        if framed.protocol == Protocol::Paper
            && !framed.suffix_ids.is_empty()
            && !encoded.pooled.is_empty()
        {
            encoded.content.end = encoded.ids.len();
            if answer.is_none() {
                encoded = Encoded::new(encoded.ids);
            }
        }
        Ok(encoded)
    }
}

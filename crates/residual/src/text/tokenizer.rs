//! Converts between text and token ids.

use tokenizers::{DecodeOptions, EncodeOptions};

use super::control::{ControlTokens, RenderedText};
use super::template::ChatTemplates;
use crate::{Error, Result};

/// The number of prompt tokens that are decoded with a continuation, as its context.
const DECODING_CONTEXT_LENGTH: usize = 4;

pub(crate) struct Tokenizer {
    pub(super) inner: tokenizers::Tokenizer,
    /// No special tokens, padding or truncation.
    pub(super) options: EncodeOptions,
    /// The special tokens before a plain text.
    pub(super) prefix_ids: Vec<u32>,
    /// The special tokens after a plain text.
    pub(super) suffix_ids: Vec<u32>,
    pub(super) eos_token_id: Option<u32>,
    pub(super) templates: ChatTemplates,
    pub(super) control_tokens: ControlTokens,
    pub(super) model_name: String,
    pub(super) is_encoder: bool,
}

impl Tokenizer {
    pub fn has_chat_template(&self) -> bool {
        self.templates.has_default()
    }

    pub fn get_eos_token_id(&self) -> Option<u32> {
        self.eos_token_id
    }

    /// The ids of `text` alone: no special tokens, padding or truncation.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_with_options(text, &self.options)
    }

    fn encode_with_options(&self, text: &str, options: &EncodeOptions) -> Result<Vec<u32>> {
        Ok(self.inner.encode(text, options).wait().map_err(create_error)?[0].ids().to_vec())
    }

    pub fn decode_ids(&self, ids: &[u32]) -> Result<String> {
        self.inner.decode(ids, &DecodeOptions::keep_specials()).map_err(create_error)
    }

    /// The text that `ids` append to `prompt_ids`. Decoding `ids` alone can drop a leading space.
    pub fn decode_continuation(&self, prompt_ids: &[u32], ids: &[u32]) -> Result<String> {
        let context = &prompt_ids[prompt_ids.len().saturating_sub(DECODING_CONTEXT_LENGTH)..];
        match self.decode_ids(&[context, ids].concat())?.strip_prefix(&self.decode_ids(context)?) {
            Some(continuation) => Ok(continuation.into()),
            None => self.decode_ids(ids),
        }
    }

    pub fn encode_rendered(&self, rendered: &RenderedText) -> Result<Vec<u32>> {
        self.encode_prefix(rendered, rendered.text.len())
    }

    /// The ids of the first `byte_count` bytes of `rendered`.
    pub(super) fn encode_prefix(
        &self,
        rendered: &RenderedText,
        byte_count: usize,
    ) -> Result<Vec<u32>> {
        let text = &rendered.text[..byte_count];
        let spans = rendered.literal_spans.iter().take_while(|span| span.start < byte_count);
        let mut spans = spans.map(|span| span.start..span.end.min(byte_count)).peekable();
        let mut ids =
            self.encode_text(&text[..spans.peek().map_or(byte_count, |span| span.start)])?;
        while let Some(span) = spans.next() {
            let next_start = spans.peek().map_or(byte_count, |next| next.start);
            ids.extend(self.encode_literal(&text[span.clone()])?);
            ids.extend(self.encode_continuation(&text[span.end..next_start], false)?);
        }
        Ok(ids)
    }

    /// The ids that decode to `text`, none of which is the id of `text` as one token.
    fn encode_literal(&self, text: &str) -> Result<Vec<u32>> {
        let ids = self.encode_continuation(text, true)?;
        let control_id =
            self.inner.token_to_id(text).filter(|_| self.control_tokens.contains(text));
        if control_id.is_none_or(|id| !ids.contains(&id)) {
            return Ok(ids);
        }
        // The model's own vocabulary has the token, as a Unigram model's does.
        let Some((middle, _)) = text.char_indices().nth(1) else {
            return Err(create_error(format!(
                "the control token {text:?} cannot be encoded as text"
            )));
        };
        Ok([self.encode_literal(&text[..middle])?, self.encode_literal(&text[middle..])?].concat())
    }

    /// The ids of `text` without the space that some tokenizers put at the start of a sequence.
    fn encode_continuation(&self, text: &str, split_special_tokens: bool) -> Result<Vec<u32>> {
        let is_split = split_special_tokens || self.options.encode_special_tokens;
        let options = self.options.clone().with_encode_special_tokens(is_split);
        let ids = self.encode_with_options(&format!("\n{text}"), &options)?;
        match ids.strip_prefix(self.encode_text("\n")?.as_slice()) {
            Some(text_ids) => Ok(text_ids.to_vec()),
            None => self.encode_with_options(text, &options),
        }
    }
}

fn create_error(reason: impl ToString) -> Error {
    Error::Tokenize { reason: reason.to_string() }
}

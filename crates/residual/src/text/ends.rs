//! The byte offset at which each token ends. The tokenizers crate gives no offsets.

use tokenizers::DecodeOptions;

use super::control::RenderedText;
use super::tokenizer::Tokenizer;
use crate::Result;

/// The search limit for a token whose normalised form differs from the text.
const MAX_TOKEN_CHAR_COUNT: usize = 64;

impl Tokenizer {
    /// One entry for each id of `rendered`: `None` for a token that ends inside a character.
    pub fn find_token_ends(&self, rendered: &RenderedText) -> Result<Vec<Option<usize>>> {
        let (text, ids) = (&rendered.text, self.encode_rendered(rendered)?);
        let mut stream = self.inner.decode_stream(Vec::new(), DecodeOptions::keep_specials());
        let (mut cursor, mut ends) = (0, Vec::with_capacity(ids.len()));
        for (index, &id) in ids.iter().enumerate() {
            let end = match stream.step(&[id]) {
                Ok(None) => None,
                Ok(Some(piece)) if let Some(length) = match_piece(&text[cursor..], &piece) => {
                    Some(cursor + length)
                }
                _ => self.search_token_end(rendered, cursor, &ids[..=index])?,
            };
            cursor = end.unwrap_or(cursor);
            ends.push(end);
        }
        Ok(ends)
    }

    /// The end of the longest prefix of `rendered`, without trailing space, that encodes to `ids`.
    fn search_token_end(
        &self,
        rendered: &RenderedText,
        cursor: usize,
        ids: &[u32],
    ) -> Result<Option<usize>> {
        let mut found = None;
        for (offset, character) in rendered.text[cursor..].char_indices().take(MAX_TOKEN_CHAR_COUNT)
        {
            let end = cursor + offset + character.len_utf8();
            match self.encode_prefix(rendered, end)? == ids {
                true if !character.is_whitespace() => found = Some(end),
                false if found.is_some() => break,
                _ => {}
            }
        }
        Ok(found)
    }
}

/// The length of the prefix of `text` that matches `piece`, allowing for the leading space that
/// decoders add or drop.
fn match_piece(text: &str, piece: &str) -> Option<usize> {
    let word = piece.trim_start();
    let strip_ignoring_space = || text.trim_start().strip_prefix(word).filter(|_| !word.is_empty());
    text.strip_prefix(piece).or_else(strip_ignoring_space).map(|rest| text.len() - rest.len())
}

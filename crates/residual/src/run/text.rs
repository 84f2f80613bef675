//! An encoded input with its index.

use crate::Encoded;

#[derive(Clone)]
pub(super) struct IndexedText {
    /// The index in the caller's list, which hooks and errors report. The continuations of one
    /// prompt share it.
    pub text_index: usize,
    pub encoded: Encoded,
}

pub(super) fn index_texts(texts: impl IntoIterator<Item = Encoded>) -> Vec<IndexedText> {
    let texts = texts.into_iter().enumerate();
    texts.map(|(text_index, encoded)| IndexedText { text_index, encoded }).collect()
}

pub(super) fn count_tokens<'a>(texts: impl IntoIterator<Item = &'a IndexedText>) -> usize {
    texts.into_iter().map(|text| text.encoded.ids.len()).sum()
}

//! Token ids, with the ranges of the content and of the pooled tokens.

use std::ops::Range;

use crate::{Error, Result};

/// An input as the model receives it, from [`Run::encode`](crate::Run::encode). It can be run
/// instead of the input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    pub(crate) ids: Vec<u32>,
    /// The positions of every token except the framing.
    pub(crate) content: Range<usize>,
    pub(crate) pooled: Range<usize>,
    /// The number of tokens before any answer.
    pub(crate) prompt_length: usize,
}

impl Encoded {
    /// Ids to run unchanged, with no framing. All of them are pooled.
    pub fn new(ids: Vec<u32>) -> Self {
        Self { content: 0..ids.len(), pooled: 0..ids.len(), prompt_length: ids.len(), ids }
    }

    /// Every id that is run, framing included.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// The positions that are pooled, before attention sinks are excluded: the answer's if there is
    /// one, and otherwise all that the protocol selects.
    pub fn pooled(&self) -> Range<usize> {
        self.pooled.clone()
    }

    /// The ids at those positions.
    pub fn pooled_ids(&self) -> &[u32] {
        &self.ids[self.pooled()]
    }

    /// Pools the span `positions` instead.
    ///
    /// ```
    /// # let model = conceptology_residual::Model::load("tests/fixtures/llama")?;
    /// let encoded = model.run().encode(&["The sea is calm."])?.remove(0);
    /// let first = encoded.pooled().start;
    /// let start = model.run().read(&[encoded.pooling(first..first + 2)?], &[1])?;
    /// assert_eq!(start.block(1)?.nrows(), 1);
    /// # Ok::<(), conceptology_residual::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the span is empty or extends beyond the ids.
    pub fn pooling(self, positions: Range<usize>) -> Result<Self> {
        if positions.is_empty() || positions.end > self.ids.len() {
            let expected = format!("a non-empty range within 0..{}", self.ids.len());
            return Err(Error::invalid_argument("positions", expected, format!("{positions:?}")));
        }
        Ok(Self { pooled: positions, ..self })
    }

    /// Inserts `id` directly before the text, as part of the framing.
    pub(crate) fn insert_framing_token(&self, id: u32) -> Self {
        let (mut ids, index) = (self.ids.clone(), self.content.start.min(self.pooled.start));
        ids.insert(index, id);
        let [content, pooled] =
            [&self.content, &self.pooled].map(|span| span.start + 1..span.end + 1);
        Self { ids, content, pooled, prompt_length: self.prompt_length + 1 }
    }

    /// Appends `ids` to the answer.
    pub(crate) fn append_ids(mut self, ids: &[u32]) -> Self {
        self.ids.extend(ids);
        self.content.end = self.ids.len();
        self
    }
}

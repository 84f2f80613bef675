//! The parameters of scaled dot-product attention.

use std::ops::Range;

/// The head counts, score scaling and mask of one attention layer.
#[derive(Clone, Copy)]
pub(crate) struct Heads {
    pub query_count: usize,
    /// Divides `query_count`.
    pub kv_count: usize,
    pub width: usize,
    pub scale: f32,
    pub soft_cap: Option<f32>,
    pub mask: AttentionMask,
}

/// The keys that a query attends to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AttentionMask {
    Causal,
    /// Causal, over at most this many keys.
    SlidingWindow(usize),
    Bidirectional,
}

impl Heads {
    /// Causal attention with scale `1 / sqrt(width)`.
    pub fn new(query_count: usize, kv_count: usize, width: usize) -> Self {
        let scale = (width as f32).sqrt().recip();
        Self { query_count, kv_count, width, scale, soft_cap: None, mask: AttentionMask::Causal }
    }

    pub fn get_query_width(self) -> usize {
        self.query_count * self.width
    }

    pub fn get_kv_width(self) -> usize {
        self.kv_count * self.width
    }

    /// The number of query heads that share one KV head.
    pub(super) fn get_group_size(self) -> usize {
        self.query_count / self.kv_count
    }
}

impl AttentionMask {
    /// The key positions that any query at `positions` attends to.
    pub(super) fn get_key_range(
        self,
        positions: &Range<usize>,
        sequence_length: usize,
    ) -> Range<usize> {
        match self {
            Self::Causal => 0..positions.end,
            Self::SlidingWindow(size) => (positions.start + 1).saturating_sub(size)..positions.end,
            Self::Bidirectional => 0..sequence_length,
        }
    }
}

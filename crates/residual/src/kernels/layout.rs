//! The mapping from tokens to rows, in a packed batch whose sequences share common prefixes.

use std::collections::HashMap;
use std::ops::Range;

/// The token ids of one sequence, and the constraints on sharing their rows.
#[derive(Clone, Copy)]
pub(crate) struct Sequence<'a> {
    pub ids: &'a [u32],
    /// The length of the prefix that may share rows with any other sequence.
    pub shareable_length: usize,
    /// Later tokens share rows only among sequences with the same `text_index`.
    pub text_index: usize,
}

/// Rows are numbered from the start of a pass. The stream holds the rows of the current step: the
/// prompts during prefill, and then one token for each active sequence.
#[derive(Clone, Default)]
pub(crate) struct BatchLayout {
    /// For each sequence, the row of each position. Rows increase with position.
    pub sequence_rows: Vec<Vec<usize>>,
    /// A partition of the stream's rows, in order.
    pub segments: Vec<Segment>,
    /// The token id of each row of the stream.
    pub ids: Vec<u32>,
    /// The position of each row of the stream.
    pub positions: Vec<usize>,
    /// The number of rows in earlier steps.
    pub row_offset: usize,
}

/// Consecutive tokens of one sequence, which occupy consecutive rows.
#[derive(Clone)]
pub(crate) struct Segment {
    pub sequence_index: usize,
    pub positions: Range<usize>,
}

impl BatchLayout {
    pub fn new<'a>(sequences: impl IntoIterator<Item = Sequence<'a>>) -> Self {
        let (mut layout, mut prefix_trie) = (Self::default(), HashMap::new());
        for (sequence_index, sequence) in sequences.into_iter().enumerate() {
            let Sequence { ids, shareable_length, text_index } = sequence;
            let previous_row_count = layout.get_row_count();
            let mut rows = Vec::<usize>::with_capacity(ids.len());
            for (position, &id) in ids.iter().enumerate() {
                let scope = (position >= shareable_length).then_some(text_index);
                let node = prefix_trie.entry((rows.last().copied(), id, scope));
                rows.push(*node.or_insert_with(|| layout.push_row(id, position)));
            }
            let new_row_count = layout.get_row_count() - previous_row_count;
            if new_row_count > 0 {
                let positions = ids.len() - new_row_count..ids.len();
                layout.segments.push(Segment { sequence_index, positions });
            }
            layout.sequence_rows.push(rows);
        }
        layout
    }

    /// Starts a decode step, whose stream has one row for each `(sequence_index, id)` of `tokens`.
    pub fn append_tokens(&mut self, tokens: &[(usize, u32)]) {
        let sequence_rows = std::mem::take(&mut self.sequence_rows);
        let row_offset = self.row_offset + self.get_row_count();
        *self = Self { sequence_rows, row_offset, ..Self::default() };
        for &(sequence_index, id) in tokens {
            let position = self.sequence_rows[sequence_index].len();
            let row = self.push_row(id, position);
            self.sequence_rows[sequence_index].push(row);
            self.segments.push(Segment { sequence_index, positions: position..position + 1 });
        }
    }

    /// The number of rows in the stream.
    pub fn get_row_count(&self) -> usize {
        self.ids.len()
    }

    pub fn is_prefill(&self) -> bool {
        self.row_offset == 0
    }

    /// The index of a token's row in the stream, or `None` if it belongs to an earlier step.
    pub fn find_stream_row(&self, sequence_index: usize, position: usize) -> Option<usize> {
        self.sequence_rows[sequence_index][position].checked_sub(self.row_offset)
    }

    pub fn get_segment_rows(&self, segment: &Segment) -> &[usize] {
        &self.sequence_rows[segment.sequence_index][segment.positions.clone()]
    }

    /// For each row of `other`, a layout of the same sequences, the same token's row in `self`.
    pub fn find_source_rows(&self, other: &Self) -> Vec<usize> {
        other.segments.iter().flat_map(|segment| self.get_segment_rows(segment)).copied().collect()
    }

    /// The stream's segments in order, split into chunks of at most `max_length` tokens.
    pub(super) fn split_segments(&self, max_length: usize) -> Vec<Segment> {
        let split_segment = |segment: &Segment| {
            let Segment { sequence_index, positions: Range { start, end } } = *segment;
            (start..end).step_by(max_length).map(move |first| Segment {
                sequence_index,
                positions: first..end.min(first + max_length),
            })
        };
        self.segments.iter().flat_map(split_segment).collect()
    }

    fn push_row(&mut self, id: u32, position: usize) -> usize {
        self.ids.push(id);
        self.positions.push(position);
        self.row_offset + self.get_row_count() - 1
    }
}

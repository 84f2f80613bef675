//! The mutable state of one batch, which persists across blocks and decode steps.

use std::collections::HashMap;

use burn::tensor::Tensor;

use super::recurrence::RecurrentStates;
use super::rotary::Rotary;
use crate::kernels::{BatchLayout, Kernels, KvCache};

pub(crate) struct BatchState<'a> {
    pub(super) kernels: &'a dyn Kernels,
    pub(super) layout: BatchLayout,
    pub(super) kv_cache: Box<dyn KvCache>,
    /// By block index. `None` if no decode step follows the prefill.
    pub(super) recurrent_states: Option<HashMap<usize, RecurrentStates>>,
    /// The tables of the current step, each computed once for all blocks that use it.
    rotary_tables: Vec<(Rotary, Tensor<2>)>,
}

impl<'a> BatchState<'a> {
    /// The state before the prefill of `layout`, which at most `max_new_tokens` decode steps follow.
    pub fn new(kernels: &'a dyn Kernels, layout: BatchLayout, max_new_tokens: usize) -> Self {
        Self {
            kernels,
            layout,
            kv_cache: kernels.create_kv_cache(max_new_tokens),
            recurrent_states: (max_new_tokens > 0).then(HashMap::new),
            rotary_tables: Vec::new(),
        }
    }

    pub fn get_layout(&self) -> &BatchLayout {
        &self.layout
    }

    /// Starts a decode step with one new token for each `(sequence_index, id)` of `tokens`.
    pub fn append_tokens(&mut self, tokens: &[(usize, u32)]) {
        self.layout.append_tokens(tokens);
        self.rotary_tables.clear();
    }

    /// Switches to `layout`, which has the same sequences and shares fewer rows. Returns the
    /// previous row of each new row.
    pub fn replace_layout(&mut self, layout: BatchLayout) -> Vec<usize> {
        let source_rows = self.layout.find_source_rows(&layout);
        self.kv_cache.reindex_rows(&source_rows);
        for states in self.recurrent_states.iter_mut().flat_map(HashMap::values_mut) {
            let last_rows = layout.sequence_rows.iter().filter_map(|rows| rows.last());
            *states = last_rows.map(|&row| (row, states[&source_rows[row]].clone())).collect();
        }
        self.layout = layout;
        self.rotary_tables.clear();
        source_rows
    }

    pub(super) fn get_rotary_table(&mut self, rotary: &Rotary) -> Tensor<2> {
        if let Some((_, table)) = self.rotary_tables.iter().find(|(key, _)| key == rotary) {
            return table.clone();
        }
        let table = rotary.compute_table(&self.layout.positions, self.kernels.get_device());
        self.rotary_tables.push((rotary.clone(), table.clone()));
        table
    }
}

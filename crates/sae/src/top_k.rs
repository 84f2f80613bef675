//! The `k` best entries of each of many streams of scores.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// A feature and its score or activation. Better entries sort first, and a tie goes to the lower
/// feature, so the top `k` do not depend on the order of insertion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry {
    pub feature: u32,
    pub value: f32,
}

impl Entry {
    pub fn new(feature: usize, value: f32) -> Self {
        // Adding zero turns -0 into 0, so that the two tie.
        Self { feature: feature as u32, value: value + 0.0 }
    }

    pub fn index(self) -> usize {
        self.feature as usize
    }
}

impl Eq for Entry {}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        other.value.total_cmp(&self.value).then(self.feature.cmp(&other.feature))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub(crate) struct TopKHeaps {
    capacity: usize,
    /// The worst entry of each is on top.
    heaps: Vec<BinaryHeap<Entry>>,
    thresholds: Vec<f32>,
}

impl TopKHeaps {
    /// Up to `capacity` entries in each heap, none below `threshold`.
    pub fn new(heap_count: usize, capacity: usize, threshold: f32) -> Self {
        let heaps = (0..heap_count).map(|_| BinaryHeap::with_capacity(capacity)).collect();
        Self { capacity, heaps, thresholds: vec![threshold; heap_count] }
    }

    /// For each heap, the value below which an entry is rejected.
    pub fn thresholds(&self) -> &[f32] {
        &self.thresholds
    }

    pub fn push(&mut self, heap_index: usize, entry: Entry) {
        if entry.value < self.thresholds[heap_index] {
            return;
        }
        let heap = &mut self.heaps[heap_index];
        if heap.len() < self.capacity {
            heap.push(entry);
        } else if let Some(mut worst) = heap.peek_mut().filter(|worst| entry < **worst) {
            *worst = entry;
        }
        if let Some(worst) = heap.peek().filter(|_| heap.len() == self.capacity) {
            self.thresholds[heap_index] = worst.value;
        }
    }

    /// Each heap's entries, best first.
    pub fn into_ranked(self) -> Vec<Vec<Entry>> {
        self.heaps.into_iter().map(BinaryHeap::into_sorted_vec).collect()
    }
}

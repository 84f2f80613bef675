//! The Hungarian method on sparse edges, by shortest augmenting paths.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::top_k::Entry;

const UNMATCHED: usize = usize::MAX;

/// A matching of the greatest total, with the prices that prove it: no edge has a surplus, the
/// chosen edges cost exactly their value, and a target that nobody has is free.
pub(super) struct Solution {
    pub target_of: Vec<usize>,
    pub source_prices: Vec<f64>,
    pub target_prices: Vec<f64>,
    source_of: Vec<usize>,
}

/// Dijkstra's state, kept between searches so that a short one stays cheap.
struct Search {
    distances: Vec<f64>,
    predecessors: Vec<usize>,
    reached: Vec<usize>,
    /// A distance's bits, which are in order since it is not negative; whether the target is taken,
    /// so that a free one wins a tie; and the target.
    queue: BinaryHeap<Reverse<(u64, bool, usize)>>,
}

impl Solution {
    /// `edges` lists each source's targets, and allows every source to have one of its own.
    pub fn of(edges: &[Vec<Entry>], targets: usize) -> Self {
        let best =
            |edges: &Vec<Entry>| edges.iter().map(|e| e.value.into()).fold(f64::MIN, f64::max);
        let mut solution = Self {
            target_of: vec![UNMATCHED; edges.len()],
            source_prices: edges.iter().map(best).collect(),
            target_prices: vec![0.0; targets],
            source_of: vec![UNMATCHED; targets],
        };
        let mut search = Search {
            distances: vec![f64::INFINITY; targets],
            predecessors: vec![UNMATCHED; targets],
            reached: Vec::new(),
            queue: BinaryHeap::new(),
        };
        for source in 0..edges.len() {
            let end = solution.nearest_free_target(source, edges, &mut search);
            solution.reprice(source, search.distances[end], &mut search);
            solution.augment(end, &search.predecessors);
        }
        solution
    }

    /// How far an edge's value exceeds the prices of its ends.
    pub fn surplus(&self, source: usize, edge: Entry) -> f64 {
        f64::from(edge.value) - self.source_prices[source] - self.target_prices[edge.index()]
    }

    fn nearest_free_target(
        &self,
        start: usize,
        edges: &[Vec<Entry>],
        search: &mut Search,
    ) -> usize {
        let (mut source, mut distance) = (start, 0.0);
        // Nothing beyond the nearest free target so far can be on the path.
        let mut limit = f64::INFINITY;
        search.queue.clear();
        loop {
            for &edge in &edges[source] {
                let target = edge.index();
                let further = distance - self.surplus(source, edge).min(0.0);
                if further < search.distances[target].min(limit) {
                    if search.distances[target].is_infinite() {
                        search.reached.push(target);
                    }
                    (search.distances[target], search.predecessors[target]) = (further, source);
                    let is_taken = self.source_of[target] != UNMATCHED;
                    search.queue.push(Reverse((further.to_bits(), is_taken, target)));
                    limit = if is_taken { limit } else { further };
                }
            }
            let nearest = loop {
                let Reverse((bits, _, target)) = search.queue.pop().expect("a matching exists");
                if bits == search.distances[target].to_bits() {
                    break target;
                }
            };
            (source, distance) = (self.source_of[nearest], search.distances[nearest]);
            if source == UNMATCHED {
                return nearest;
            }
        }
    }

    /// Moves the prices so that the path found has no slack, and resets the distances.
    fn reprice(&mut self, start: usize, length: f64, search: &mut Search) {
        self.source_prices[start] -= length;
        for target in search.reached.drain(..) {
            let rise = length - std::mem::replace(&mut search.distances[target], f64::INFINITY);
            if rise > 0.0 {
                self.target_prices[target] += rise;
                self.source_prices[self.source_of[target]] -= rise;
            }
        }
    }

    /// Each source on the path takes the next target along it.
    fn augment(&mut self, mut target: usize, predecessors: &[usize]) {
        while target != UNMATCHED {
            let source = predecessors[target];
            self.source_of[target] = source;
            target = std::mem::replace(&mut self.target_of[source], target);
        }
    }
}

//! The inner loop of a permutation test.

use faer::Mat;

use super::Triangle;

/// Items whose pairs are summed together, so that one look-up serves them all.
const LANES: usize = 4;

/// Two triangles, laid out for their dot product under any order of the second's items.
#[derive(Clone, Debug)]
pub(super) struct Reordering {
    /// For each group of items, its values with every item from its first on; 0 where `j <= i`.
    first: Vec<[f64; LANES]>,
    pub second: Mat<f64>,
}

impl Reordering {
    pub fn new(first: &Triangle, second: &Triangle) -> Self {
        let items = first.items;
        let mut groups = vec![[0.0; LANES]; (0..items).step_by(LANES).map(|i| items - i).sum()];
        let mut start = 0;
        for (i, row) in first.rows().enumerate() {
            let lane = i % LANES;
            groups[start + lane + 1..]
                .iter_mut()
                .zip(row)
                .for_each(|(group, &value)| group[lane] = value);
            if lane == LANES - 1 {
                start += items - (i - lane);
            }
        }
        Self { first: groups, second: second.to_square() }
    }

    /// `Σ first[i, j] * second[order[i], order[j]]` over `i < j`.
    pub fn dot(&self, order: &[usize]) -> f64 {
        let (items, mut first) = (order.len(), self.first.as_slice());
        let (mut second, mut total) = (vec![[0.0; LANES]; items], 0.0);
        for i in (0..items).step_by(LANES) {
            // Whole columns are read in order, which memory serves fastest, and looked up in cache.
            let column =
                |lane: usize| &self.second.col_as_slice(order[(i + lane).min(items - 1)])[..items];
            let columns: [&[f64]; LANES] = std::array::from_fn(column);
            for (item, values) in second[..items].iter_mut().enumerate() {
                *values = columns.map(|column| column[item]);
            }
            let own;
            (own, first) = first.split_at(items - i);
            let add = |sums: &mut [f64; LANES], own: &[f64; LANES], item: usize| {
                (0..LANES).for_each(|lane| sums[lane] += own[lane] * second[item][lane]);
            };
            // Two sums, so that an addition does not wait for the one before.
            let mut sums = [[0.0; LANES]; 2];
            let ((own, own_rest), (later, later_rest)) =
                (own.as_chunks::<2>(), order[i..].as_chunks::<2>());
            for (own, later) in own.iter().zip(later) {
                (0..2).for_each(|half| add(&mut sums[half], &own[half], later[half]));
            }
            own_rest.iter().zip(later_rest).for_each(|(own, &item)| add(&mut sums[0], own, item));
            total += sums.as_flattened().iter().sum::<f64>();
        }
        total
    }
}

//! A null that gives independent blocks random signs.

use rand::RngExt;

use crate::{Null, Rng};

/// The draws of a wild bootstrap: a sign, 1 or -1, for each independent block of items. The real
/// data has every sign 1. Unlike a [`Permutation`](crate::Permutation), it does not need the blocks
/// to have equal sizes or variances.
///
/// ```
/// use conceptology_nulls::{SignFlips, Trials};
///
/// // Each document's summed effect.
/// let effects = [0.9, 2.4, 0.3, 1.1, 0.2, 3.0, 0.7, 0.5];
/// let sum = |signs: &Vec<f64>| signs.iter().zip(effects).map(|(sign, effect)| sign * effect).sum::<f64>();
/// assert!(Trials::new(999, 0).run(&SignFlips::new(8), sum)?.p() < 0.02);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SignFlips {
    block_count: usize,
}

impl SignFlips {
    /// Signs for `block_count` blocks.
    pub fn new(block_count: usize) -> Self {
        Self { block_count }
    }
}

impl Null for SignFlips {
    type Draw = Vec<f64>;

    fn observed(&self) -> Vec<f64> {
        vec![1.0; self.block_count]
    }

    fn draw(&self, rng: &mut Rng) -> Vec<f64> {
        (0..self.block_count).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect()
    }
}

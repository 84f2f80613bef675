//! The input of a fit, in principal coordinates.

use std::sync::Arc;

use faer::MatRef;

use super::frame::Frame;

/// A side in its principal coordinates, where its scatter is diagonal.
#[derive(Clone, Debug)]
pub(super) struct ReducedSide {
    pub frame: Arc<Frame>,
    pub scatter: Vec<f64>,
}

impl ReducedSide {
    pub fn total(&self) -> f64 {
        self.scatter.iter().sum()
    }
}

/// All that a fit needs.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub source: &'a ReducedSide,
    pub target: &'a ReducedSide,
    /// The source's coordinates, transposed, times the target's.
    pub cross: MatRef<'a, f64>,
    pub pairs: usize,
    /// Both sides' coordinates, unless only their moments were kept.
    pub scores: Option<[MatRef<'a, f64>; 2]>,
}

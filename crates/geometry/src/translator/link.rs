//! The linear map inside a translator.

use faer::{Mat, MatRef};

/// The map between the two sides' principal coordinates.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Link {
    /// `gain * matrix` one way, and `matrixᵀ / gain` back.
    Rotation {
        matrix: Mat<f64>,
        gain: f64,
        /// The part of `matrix` that the pairs determine, if the rest was completed at random.
        determined: Option<Mat<f64>>,
    },
    /// A regression each way.
    Ridge { forward: Mat<f64>, backward: Mat<f64>, penalties: [f64; 2] },
}

impl Link {
    /// The matrix and factor that take source coordinates to target coordinates.
    pub fn forward(&self) -> (MatRef<'_, f64>, f64) {
        match self {
            Self::Rotation { matrix, gain, .. } => (matrix.as_ref(), *gain),
            Self::Ridge { forward, .. } => (forward.as_ref(), 1.0),
        }
    }

    pub fn backward(&self) -> (MatRef<'_, f64>, f64) {
        match self {
            Self::Rotation { matrix, gain, .. } => (matrix.transpose(), gain.recip()),
            Self::Ridge { backward, .. } => (backward.as_ref(), 1.0),
        }
    }

    pub fn reversed(&self) -> Self {
        let transposed = |matrix: &Mat<f64>| matrix.transpose().to_owned();
        match self {
            Self::Rotation { matrix, gain, determined } => Self::Rotation {
                matrix: transposed(matrix),
                gain: gain.recip(),
                determined: determined.as_ref().map(transposed),
            },
            Self::Ridge { forward, backward, penalties: [forward_penalty, backward_penalty] } => {
                Self::Ridge {
                    forward: backward.clone(),
                    backward: forward.clone(),
                    penalties: [*backward_penalty, *forward_penalty],
                }
            }
        }
    }
}

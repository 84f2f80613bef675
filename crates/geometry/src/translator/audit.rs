//! Whether the pairs say anything about where a direction goes.

use std::fmt;

use faer::{MatRef, RowRef};
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::procrustes::compute_determined_svd;
use crate::linalg::{matmul, normalise_rows};
use crate::{Result, Translator, check};

/// How much of a direction a translator can carry, and how much of that its pairs determine
/// (section 8 of the paper). It is measured in the source's scaled coordinates, and each figure
/// runs from 0 to 1.
///
/// ```
/// use conceptology_geometry::{Alignment, faer::{mat, row}};
///
/// // The pairs say nothing about the third dimension.
/// let rows = mat![[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 2.0, 0.0]];
/// let translator = Alignment::raw().completed_from(0).fit(rows.as_ref(), rows.as_ref())?;
/// let audit = translator.span_audit(row![3.0, 0.0, 4.0].as_ref())?;
/// assert_eq!(audit.to_string(), "36.0% of the energy in the determined span, lift-back fidelity 100.0%");
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpanAudit {
    /// The share of the squared length that lies where the pairs determine the map. The paper's
    /// figure, a share of what is carried, is this over the square of the fidelity.
    pub determined_energy: f64,
    /// The share of the length that lies in the subspace which the map carries at all.
    pub lift_back_fidelity: f64,
}

impl Translator {
    /// Audits a source direction.
    ///
    /// # Errors
    /// If the width differs, or the direction is zero or not finite.
    pub fn span_audit(&self, direction: RowRef<'_, f64>) -> Result<SpanAudit> {
        let frame = &self.source.frame;
        check::of_width(direction.as_mat(), frame.width())?;
        let unit = normalise_rows(frame.scaled(direction.as_mat()).as_ref())?;
        let inside = matmul(unit.as_ref(), frame.basis.as_ref());
        let length_in = |span: MatRef<'_, f64>| matmul(inside.as_ref(), span).norm_l2().min(1.0);
        let (carried, determined) = match &*self.link {
            Link::Rotation { matrix, determined, .. } => (
                length_in(matrix.as_ref()),
                length_in(determined.as_ref().unwrap_or(matrix).as_ref()),
            ),
            Link::Ridge { forward, .. } => {
                let carried =
                    length_in(compute_determined_svd(forward.as_ref(), 0.0)?.left.as_ref());
                (carried, carried)
            }
        };
        Ok(SpanAudit { determined_energy: determined * determined, lift_back_fidelity: carried })
    }
}

impl fmt::Display for SpanAudit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (energy, fidelity) = (100.0 * self.determined_energy, 100.0 * self.lift_back_fidelity);
        write!(
            f,
            "{energy:.1}% of the energy in the determined span, lift-back fidelity {fidelity:.1}%"
        )
    }
}

//! Tiles of cosines, estimated with a known bound on the error.
//!
//! Processors multiply bytes up to several times faster than f32. If unit
//! rows `a` and `b` round to `a'` and `b'` with errors of length `e` and `f`, then
//! `|a·b - a'·b'| <= e + f + ef`, which is at most `(e + e²/2) + (f + f²/2)`: a margin for each row.

use std::ops::Range;

use rayon::prelude::*;
use rten_gemm::{
    GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedAMatrix, PackedBMatrix, QuantParams,
};
use rten_tensor::NdTensorView;

use crate::rows::{Rows, dot_products};
use crate::simd::vectorised;

/// The left-hand bytes are unsigned, and this one stands for 0.
const ZERO: u8 = 128;
/// Narrower rows gain nothing, and the sums of wider ones could overflow an i32.
const BYTE_WIDTHS: Range<usize> = 64..65_536;

/// Estimates for a block of source rows against a block of target rows, and their margins.
#[derive(Default)]
pub(super) struct Tile {
    /// Row by row.
    pub cosines: Vec<f32>,
    pub source_margins: Vec<f32>,
    pub target_margins: Vec<f32>,
    sums: Vec<i32>,
}

/// A block of rows as bytes, laid out for the product.
pub(super) struct Rounded<Packed> {
    packed: Packed,
    steps: Vec<f32>,
    margins: Vec<f32>,
}

pub(super) type RoundedSource = Rounded<PackedAMatrix<u8>>;
pub(super) type RoundedTarget = Rounded<PackedBMatrix<i8>>;

pub(super) struct ByteProducts(GemmExecutor<u8, i8, i32>);

impl ByteProducts {
    /// `None` where they would be no faster.
    pub fn new_if_faster(width: usize) -> Option<Self> {
        let executor = GemmExecutor::new();
        let is_fast = !executor.kernel_name().contains("generic");
        (is_fast && BYTE_WIDTHS.contains(&width)).then_some(Self(executor))
    }

    pub fn source(&self, rows: &Rows, range: &Range<usize>) -> RoundedSource {
        let Rounded { packed: levels, steps, margins } = round(rows, range, 127.0);
        let bytes: Vec<u8> = levels.iter().map(|&level| ZERO.wrapping_add_signed(level)).collect();
        let matrix = NdTensorView::from_data([range.len(), rows.width], bytes.as_slice());
        let zeros = QuantParams { zero_point: &vec![ZERO; range.len()] };
        let packed = self.0.prepack_a_quantized(matrix, zeros).expect("each row has a zero");
        Rounded { packed, steps, margins }
    }

    pub fn targets(&self, rows: &Rows, ranges: &[Range<usize>]) -> Vec<RoundedTarget> {
        // Without VNNI, x86 adds pairs of products in an i16, which holds 2 * 255 * 64.
        let highest = if self.0.may_saturate() { 64.0 } else { 127.0 };
        let pack = |range: &Range<usize>| {
            let Rounded { packed: levels, steps, margins } = round(rows, range, highest);
            let matrix = NdTensorView::from_data([range.len(), rows.width], levels.as_slice());
            Rounded { packed: self.0.prepack_b(matrix.transposed()), steps, margins }
        };
        ranges.par_iter().map(pack).collect()
    }

    pub fn fill(&self, tile: &mut Tile, source: &RoundedSource, target: &RoundedTarget) {
        let (columns, size) = (target.steps.len(), source.steps.len() * target.steps.len());
        tile.sums.resize(size, 0);
        tile.cosines.resize(size, 0.0);
        let (a, b) = (GemmInputA::Packed(&source.packed), GemmInputB::Packed(&target.packed));
        self.0.gemm(&mut tile.sums, a, b, GemmOptions::default()).expect("the shapes agree");
        let rows = tile.cosines.chunks_exact_mut(columns).zip(tile.sums.chunks_exact(columns));
        vectorised(
            #[inline(always)]
            || {
                for ((cosines, sums), &row_step) in rows.zip(&source.steps) {
                    for ((cosine, &sum), step) in cosines.iter_mut().zip(sums).zip(&target.steps) {
                        *cosine = sum as f32 * row_step * step;
                    }
                }
            },
        );
        tile.source_margins.clone_from(&source.margins);
        tile.target_margins.clone_from(&target.margins);
    }
}

impl Tile {
    pub fn fill_from_floats(
        &mut self,
        (source, rows): (&Rows, &Range<usize>),
        (target, columns): (&Rows, &Range<usize>),
    ) {
        dot_products(&mut self.cosines, source.block(rows), target.block(columns));
        self.source_margins = vec![summing_margin(source.width); rows.len()];
        self.target_margins = vec![summing_margin(source.width); columns.len()];
    }
}

/// More than f32 can lose in a dot product of unit rows, in whatever order it is summed.
fn summing_margin(width: usize) -> f32 {
    (width + 16) as f32 * f32::EPSILON
}

/// Rounds each row to whole steps, of which its largest entry is `highest`.
fn round(rows: &Rows, range: &Range<usize>, highest: f32) -> Rounded<Vec<i8>> {
    let mut levels = vec![0; range.len() * rows.width];
    let (mut steps, mut margins, mut errors) = (Vec::new(), Vec::new(), vec![0.0; rows.width]);
    for (index, levels) in range.clone().zip(levels.chunks_exact_mut(rows.width)) {
        let row = &rows[index];
        let step = vectorised(
            #[inline(always)]
            || {
                // The bits of non-negative floats are in order, and a maximum of those vectorises.
                let largest = row.iter().map(|value| value.abs().to_bits()).fold(0, u32::max);
                let step = (f32::from_bits(largest) / highest).max(f32::MIN_POSITIVE);
                for ((level, error), value) in levels.iter_mut().zip(&mut errors).zip(row) {
                    *level = (value / step).round_ties_even() as i8;
                    *error = value - f32::from(*level) * step;
                }
                step
            },
        );
        let error = crate::simd::dot(&errors, &errors).sqrt();
        steps.push(step);
        margins.push(error + error * error / 2.0 + summing_margin(rows.width));
    }
    Rounded { packed: levels, steps, margins }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_from_bytes_lie_within_their_margins() {
        let Some(bytes) = ByteProducts::new_if_faster(1100) else { return };
        // Row 0's small entries all round to zero, and row 1 lies along exactly what is lost.
        let mut rows = Rows::random(37, 1100, 0);
        rows[0].fill(1.0);
        rows[0][0] = 255.0;
        rows[1].fill(1.0);
        rows[1][0] = 0.0;
        let (rows, all) = (rows.normalised(), 0..37);
        let mut tile = Tile::default();
        let targets = bytes.targets(&rows, std::slice::from_ref(&all));
        bytes.fill(&mut tile, &bytes.source(&rows, &all), &targets[0]);
        let share_of_margin = |at: usize| {
            let (i, j) = (at / 37, at % 37);
            let error = tile.cosines[at] - crate::simd::dot(&rows[i], &rows[j]);
            error.abs() / (tile.source_margins[i] + tile.target_margins[j])
        };
        let worst = (0..37 * 37).map(share_of_margin).fold(0.0, f32::max);
        assert!((0.9..=1.0).contains(&worst), "{worst}");
    }
}

//! A weight matrix packed for faer's f32 matmul on a CPU.
//!
//! The weight is split into tiles of output columns, which are the unit of parallel work. A bf16
//! weight stays in bf16, and each panel of a tile is widened in cache just before its matmul.
//! That is exact, and halves both memory use and memory traffic.

use std::cell::RefCell;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::activation::activate_rows;
use crate::kernels::activation::FusedActivation;
use crate::kernels::weights::WeightValues;
use crate::simd;

/// The output columns in a tile: a multiple of faer's register width for AVX2 and AVX-512.
const TILE_WIDTH: usize = 96;
/// The maximum number of input columns in one faer call.
const MAX_PANEL_DEPTH: usize = 512;
/// The maximum number of input rows in one faer call.
const MAX_ROW_COUNT: usize = 640;

thread_local! {
    /// Buffers for a widened panel, and for the up projection of a gated activation.
    static SCRATCH: RefCell<[Vec<f32>; 2]> = RefCell::default();
}

pub(super) struct TiledWeight {
    input_width: usize,
    output_width: usize,
    /// The tiles in order, each row-major with shape `[input_width, tile width]`.
    values: WeightValues,
}

impl TiledWeight {
    /// Packs row-major `values`. `shape` is `[outputs, inputs]`, or the reverse if `is_transposed`.
    pub fn new(mut values: WeightValues, shape: [usize; 2], is_transposed: bool) -> Self {
        let [input_width, output_width] = if is_transposed { shape } else { [shape[1], shape[0]] };
        match &mut values {
            WeightValues::Bf16(values) => {
                pack_tiles(values, input_width, output_width, is_transposed)
            }
            WeightValues::F32(values) => {
                pack_tiles(values, input_width, output_width, is_transposed)
            }
        }
        Self { input_width, output_width, values }
    }

    /// `activation(input * weight + bias)`, for row-major `input`.
    pub fn matmul(
        &self,
        input: &[f32],
        bias: Option<&[f32]>,
        activation: Option<FusedActivation>,
    ) -> Vec<f32> {
        let width = activation
            .map_or(self.output_width, |activation| activation.get_output_width(self.output_width));
        let row_count = input.len() / self.input_width;
        let rows_per_job = row_count.div_ceil(row_count.div_ceil(MAX_ROW_COUNT));
        let mut output = bias
            .map_or_else(|| vec![0.0; row_count * width], |bias| bias[..width].repeat(row_count));

        // The faer views are transposed: each has one column for each row of `input`.
        let mut jobs = Vec::new();
        let input_chunks = input.chunks(rows_per_job * self.input_width);
        for (input, output) in input_chunks.zip(output.chunks_mut(rows_per_job * width)) {
            let row_count = input.len() / self.input_width;
            let input = MatRef::from_column_major_slice(input, self.input_width, row_count);
            let mut remainder = MatMut::from_column_major_slice_mut(output, width, row_count);
            for tile in list_tiles(self.output_width).take_while(|tile| tile.start < width) {
                let output;
                (output, remainder) = remainder.split_at_row_mut(tile.len());
                jobs.push((tile, input, output));
            }
        }
        jobs.into_par_iter().for_each(|(tile, input, mut output)| {
            SCRATCH.with_borrow_mut(|[panel, up]| {
                self.accumulate_tile(&tile, input, output.as_mut(), panel);
                let Some(activation) = activation else { return };
                up.clear();
                if activation.is_gated {
                    let up_tile = tile.start + width..tile.end + width;
                    let up_bias = bias
                        .map_or(&[0.0; TILE_WIDTH][..tile.len()], |bias| &bias[up_tile.clone()]);
                    (0..input.ncols()).for_each(|_| up.extend_from_slice(up_bias));
                    let up = MatMut::from_column_major_slice_mut(up, tile.len(), input.ncols());
                    self.accumulate_tile(&up_tile, input, up, panel);
                }
                let mut up_rows = up.chunks_exact(tile.len());
                let rows = output.col_iter_mut().map(|row| {
                    let row = row.try_as_col_major_mut().expect("the output view is column-major");
                    (row.as_slice_mut(), up_rows.next())
                });
                activate_rows(rows, activation.function);
            });
        });
        output
    }

    /// Adds the product of `input` and one tile to `output`.
    fn accumulate_tile(
        &self,
        tile: &Range<usize>,
        input: MatRef<'_, f32>,
        mut output: MatMut<'_, f32>,
        scratch: &mut Vec<f32>,
    ) {
        let panel_depth = self.input_width.div_ceil(self.input_width.div_ceil(MAX_PANEL_DEPTH));
        for start in (0..self.input_width).step_by(panel_depth) {
            let depth = panel_depth.min(self.input_width - start);
            let offset = tile.start * self.input_width + start * tile.len();
            let range = offset..offset + depth * tile.len();
            let panel = match &self.values {
                WeightValues::Bf16(values) => copy_panel(&values[range], simd::widen_bf16, scratch),
                // For few rows, faer would read the panel with strided loads, at half the speed.
                WeightValues::F32(values) if (2..128).contains(&input.ncols()) => {
                    copy_panel(&values[range], |value| value, scratch)
                }
                WeightValues::F32(values) => &values[range],
            };
            let panel = MatRef::from_column_major_slice(panel, tile.len(), depth);
            matmul(output.as_mut(), Accum::Add, panel, input.subrows(start, depth), 1.0, Par::Seq);
        }
    }
}

/// The output columns of each tile. Both halves of the output are split identically, so that each
/// tile of a gate projection has a matching tile of the up projection.
fn list_tiles(output_width: usize) -> impl Iterator<Item = Range<usize>> {
    [0..output_width / 2, output_width / 2..output_width].into_iter().flat_map(|half| {
        half.clone().step_by(TILE_WIDTH).map(move |start| start..half.end.min(start + TILE_WIDTH))
    })
}

fn pack_tiles<T: Copy>(
    values: &mut Vec<T>,
    input_width: usize,
    output_width: usize,
    is_transposed: bool,
) {
    if is_transposed {
        let mut packed = Vec::with_capacity(values.len());
        for tile in list_tiles(output_width) {
            for row in values.chunks_exact(output_width) {
                packed.extend_from_slice(&row[tile.clone()]);
            }
        }
        *values = packed;
        return;
    }
    // Each tile is transposed in place, in blocks of input columns that fit in cache.
    const BLOCK_DEPTH: usize = 64;
    let mut original = Vec::new();
    for tile in list_tiles(output_width) {
        let tile_values = &mut values[tile.start * input_width..tile.end * input_width];
        (*tile_values).clone_into(&mut original);
        let blocks = tile_values.chunks_mut(BLOCK_DEPTH * tile.len());
        for (start, block) in (0..).step_by(BLOCK_DEPTH).zip(blocks) {
            for (column, row) in original.chunks_exact(input_width).enumerate() {
                for (packed_row, &value) in block.chunks_exact_mut(tile.len()).zip(&row[start..]) {
                    packed_row[column] = value;
                }
            }
        }
    }
}

/// Converts `values` to f32 in `scratch`, aligned to a cache line.
fn copy_panel<'a, T: Copy>(
    values: &[T],
    convert: impl Fn(T) -> f32,
    scratch: &'a mut Vec<f32>,
) -> &'a [f32] {
    scratch.resize(TILE_WIDTH * MAX_PANEL_DEPTH + 16, 0.0);
    let offset = scratch.as_ptr().align_offset(64).min(16);
    let panel = &mut scratch[offset..][..values.len()];
    simd::run_vectorised(
        #[inline(always)]
        || {
            for (converted, &value) in panel.iter_mut().zip(values) {
                *converted = convert(value);
            }
        },
    );
    panel
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::activation::Activation;

    /// Small integers, so that every sum is exact.
    fn generate_integers(count: usize, seed: usize) -> Vec<f32> {
        (0..count).map(|index| ((index * index / 7 + index * seed) % 11) as f32 - 5.0).collect()
    }

    /// The model fixtures are narrower than one tile, so they cross none of these boundaries.
    #[test]
    fn matmul_matches_a_naive_loop_across_tile_boundaries() {
        for (row_count, input_width, output_width) in
            [(1, 1, 1), (1, 1100, 410), (5, 515, 201), (643, 70, 196)]
        {
            let input = generate_integers(row_count * input_width, 1);
            let stored = generate_integers(input_width * output_width, 2);
            let bias = generate_integers(output_width, 3);
            for case in 0..8 {
                let [is_transposed, is_bf16, has_bias] = [1, 2, 4].map(|bit| case & bit > 0);
                let get_weight = |i: usize, j: usize| {
                    stored[if is_transposed { i * output_width + j } else { j * input_width + i }]
                };
                let compute_element = |index: usize| {
                    let (row, j) = (index / output_width, index % output_width);
                    let terms =
                        (0..input_width).map(|i| input[row * input_width + i] * get_weight(i, j));
                    terms.sum::<f32>() + if has_bias { bias[j] } else { 0.0 }
                };
                let expected = Vec::from_iter((0..row_count * output_width).map(compute_element));
                let values = match is_bf16 {
                    true => WeightValues::Bf16(simd::round_to_bf16(&stored)),
                    false => WeightValues::F32(stored.clone()),
                };
                let shape = match is_transposed {
                    true => [input_width, output_width],
                    false => [output_width, input_width],
                };
                let weight = TiledWeight::new(values, shape, is_transposed);
                let matmul =
                    |activation| weight.matmul(&input, has_bias.then_some(&bias), activation);
                let relu =
                    |is_gated| Some(FusedActivation { function: Activation::Relu, is_gated });
                assert_eq!(matmul(None), expected);
                assert_eq!(
                    matmul(relu(false)),
                    Vec::from_iter(expected.iter().map(|x| x.max(0.0)))
                );
                if output_width % 2 == 0 {
                    let gated = expected.chunks(output_width).flat_map(|row| {
                        let up_row = &row[output_width / 2..];
                        row.iter().zip(up_row).map(|(gate, up)| gate.max(0.0) * up)
                    });
                    assert_eq!(matmul(relu(true)), Vec::from_iter(gated));
                }
            }
        }
    }
}

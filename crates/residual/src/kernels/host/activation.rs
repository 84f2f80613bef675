//! Activation functions as in-place SIMD loops.

use burn::tensor::{Device, Tensor};

use crate::kernels::activation::{Activation, FusedActivation, GELU_TANH_CUBIC, GELU_TANH_LINEAR};
use crate::simd;
use crate::tensor::{create_tensor, into_values};

/// The values to activate, and the up projection that multiplies them in a gated activation.
type GatedRow<'a> = (&'a mut [f32], Option<&'a [f32]>);

/// Reuses the buffer of `rows`, which a gated activation compacts to half its width.
pub(super) fn activate_tensor(rows: Tensor<2>, activation: FusedActivation) -> Tensor<2> {
    let [row_count, input_width] = rows.dims();
    let output_width = activation.get_output_width(input_width);
    let mut values = into_values(rows);
    for row_index in 0..row_count {
        let start = row_index * input_width;
        let (gate, up) = values[start..][..input_width].split_at_mut(output_width);
        activate_rows([(gate, activation.is_gated.then_some(&*up))], activation.function);
        if activation.is_gated {
            values.copy_within(start..start + output_width, row_index * output_width);
        }
    }
    values.truncate(row_count * output_width);
    create_tensor(values, [row_count, output_width], &Device::flex())
}

pub(super) fn activate_rows<'a>(
    rows: impl IntoIterator<Item = GatedRow<'a>>,
    function: Activation,
) {
    match function {
        Activation::Silu => map_rows(rows, simd::silu),
        Activation::Gelu => map_rows(rows, simd::gelu),
        Activation::GeluTanh => map_rows(rows, gelu_tanh),
        Activation::Relu => map_rows(rows, |x| if x < 0.0 { 0.0 } else { x }),
    }
}

#[inline(always)]
fn gelu_tanh(x: f32) -> f32 {
    x / (1.0 + simd::exp(-x * (GELU_TANH_LINEAR + GELU_TANH_CUBIC * x * x)))
}

fn map_rows<'a>(rows: impl IntoIterator<Item = GatedRow<'a>>, function: impl Fn(f32) -> f32) {
    simd::run_vectorised(
        #[inline(always)]
        || {
            for (row, up_row) in rows {
                if let Some(up_row) = up_row {
                    for (x, up) in row.iter_mut().zip(up_row) {
                        *x = function(*x) * up;
                    }
                } else {
                    for x in row {
                        *x = function(*x);
                    }
                }
            }
        },
    );
}

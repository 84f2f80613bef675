//! Scalar loops that the compiler vectorises for the instruction set detected at run time.

use half::bf16;

const LANE_COUNT: usize = 16;

/// Runs `body` compiled for the detected instruction set. Mark `body` `#[inline(always)]`.
#[inline(always)]
pub(crate) fn run_vectorised<T>(body: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(body)
}

/// Reduces in independent lanes, because a strict left-to-right order does not vectorise.
#[inline(always)]
fn reduce_values(values: &[f32], identity: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, remainder) = values.as_chunks::<LANE_COUNT>();
    let mut lanes = [identity; LANE_COUNT];
    for chunk in chunks {
        for (lane, &value) in lanes.iter_mut().zip(chunk) {
            *lane = combine(*lane, value);
        }
    }
    remainder.iter().copied().fold(reduce_lanes(lanes, &combine), &combine)
}

#[inline(always)]
fn reduce_lanes(lanes: [f32; LANE_COUNT], combine: impl Fn(f32, f32) -> f32) -> f32 {
    let eight: [f32; 8] = std::array::from_fn(|lane| combine(lanes[lane], lanes[lane + 8]));
    let four: [f32; 4] = std::array::from_fn(|lane| combine(eight[lane], eight[lane + 4]));
    combine(combine(four[0], four[2]), combine(four[1], four[3]))
}

#[inline(always)]
pub(crate) fn find_max(values: &[f32]) -> f32 {
    reduce_values(values, f32::MIN, |a, b| if a > b { a } else { b })
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a_chunks, a_remainder) = a.as_chunks::<LANE_COUNT>();
    let (b_chunks, b_remainder) = b.as_chunks::<LANE_COUNT>();
    let mut lanes = [0.0; LANE_COUNT];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANE_COUNT {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    let sum = reduce_lanes(lanes, |a, b| a + b);
    a_remainder.iter().zip(b_remainder).fold(sum, |sum, (a, b)| sum + a * b)
}

/// `sums += weight * values`.
#[inline(always)]
pub(crate) fn add_scaled(sums: &mut [f32], weight: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += weight * value;
    }
}

#[inline(always)]
pub(crate) fn apply_softmax(scores: &mut [f32]) {
    let factor = exponentiate_scores(scores, 1.0).recip();
    for weight in scores {
        *weight *= factor;
    }
}

/// Replaces `scores` by the unnormalised softmax of `scale * scores`, and returns their sum.
#[inline(always)]
pub(crate) fn exponentiate_scores(scores: &mut [f32], scale: f32) -> f32 {
    let max_score = find_max(scores);
    for score in scores.iter_mut() {
        *score = exp((*score - max_score) * scale);
    }
    reduce_values(scores, 0.0, |a, b| a + b)
}

pub(crate) fn log_sum_exp(values: &[f32]) -> f64 {
    run_vectorised(
        #[inline(always)]
        || {
            let (max_value, mut sum, mut terms) = (find_max(values), 0.0, [0.0; 512]);
            for chunk in values.chunks(terms.len()) {
                for (term, value) in terms.iter_mut().zip(chunk) {
                    *term = exp(value - max_value);
                }
                sum += f64::from(reduce_values(&terms[..chunk.len()], 0.0, |a, b| a + b));
            }
            f64::from(max_value) + sum.ln()
        },
    )
}

/// Rounds to the nearest bf16, as `bf16::from_f32` does, but without a branch.
pub(crate) fn round_to_bf16(values: &[f32]) -> Vec<bf16> {
    let mut rounded = vec![bf16::ZERO; values.len()];
    run_vectorised(
        #[inline(always)]
        || {
            for (rounded, value) in rounded.iter_mut().zip(values) {
                let bits = if value.is_nan() { f32::NAN } else { *value }.to_bits();
                *rounded = bf16::from_bits(((bits + 0x7fff + (bits >> 16 & 1)) >> 16) as u16);
            }
        },
    );
    rounded
}

/// Like `bf16::to_f32`, without the branch that prevents vectorisation.
#[inline(always)]
pub(crate) fn widen_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

#[inline(always)]
pub(crate) fn silu(x: f32) -> f32 {
    x / (1.0 + exp(-x))
}

/// The exact GELU, from formula 7.1.26 of Abramowitz and Stegun for `erfc`.
#[inline(always)]
pub(crate) fn gelu(x: f32) -> f32 {
    let t = (1.0 + 0.327_591_1 * std::f32::consts::FRAC_1_SQRT_2 * x.abs()).recip();
    let mut series = 0.0;
    for coefficient in [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6] {
        series = (series + coefficient) * t;
    }
    let tail = 0.5 * series * exp(-0.5 * x * x);
    x * if x < 0.0 { tail } else { 1.0 - tail }
}

/// `e^x` to within f32 rounding, with no branch or call, so that it vectorises.
/// Outside [`run_vectorised`], each fused multiply-add compiles to a function call.
/// `x` is clamped to ±60, so that later products avoid slow subnormal numbers.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
    const ROUNDING_OFFSET: f32 = 12_582_912.0;
    // ln 2 as a high and a low part. The high part has few enough bits for an exact product.
    const LN_2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);
    let x = x.clamp(-60.0, 60.0);
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDING_OFFSET);
    let exponent = rounded - ROUNDING_OFFSET;
    let remainder = exponent.mul_add(-LN_2.1, exponent.mul_add(-LN_2.0, x));
    let mut series = 1.0_f32 / 5040.0;
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series.mul_add(remainder, 1.0 / factorial);
    }
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounding_matches_the_half_crate() {
        let values: Vec<f32> = (0..u32::MAX)
            .step_by(0x7ffb)
            .chain([0x3f80_8000, 0x3f81_8000])
            .map(f32::from_bits)
            .collect();
        for (value, rounded) in values.iter().zip(super::round_to_bf16(&values)) {
            assert!(rounded == half::bf16::from_f32(*value) || value.is_nan() && rounded.is_nan());
        }
    }

    #[test]
    fn exp_matches_the_standard_library() {
        for step in -60_000..=60_000 {
            let x = step as f32 / 1000.0;
            let error = f64::from(super::exp(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 2e-7, "exp({x}) has relative error {error}");
        }
        assert!(super::exp(f32::NAN).is_nan());
    }
}

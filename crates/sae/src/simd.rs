//! Loops that the compiler turns into the processor's widest instructions.

const LANES: usize = 32;

/// Runs `work` compiled for the instruction set found at run time. Mark it `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// Sums in a fixed order, so that every processor gives the same bits.
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    vectorised(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for (a, b) in a.iter().zip(b) {
                for lane in 0..LANES {
                    sums[lane] += a[lane] * b[lane];
                }
            }
            lanes = sums;
        },
    );
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// `total += factor * values`.
pub(crate) fn add_scaled(total: &mut [f32], factor: f32, values: &[f32]) {
    vectorised(
        #[inline(always)]
        move || total.iter_mut().zip(values).for_each(|(total, value)| *total += factor * value),
    );
}

pub(crate) fn scale(values: &mut [f32], factor: f32) {
    vectorised(
        #[inline(always)]
        move || values.iter_mut().for_each(|value| *value *= factor),
    );
}

/// The length of `values`, in f64 so that tiny ones do not vanish.
pub(crate) fn norm(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

pub(crate) fn mean(values: &[f32]) -> f32 {
    (values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64) as f32
}

/// Appends the positions where `values` reaches `thresholds`, quickly if they are few.
#[inline(always)]
pub(crate) fn find_indices_at_threshold(
    values: &[f32],
    thresholds: &[f32],
    found: &mut Vec<usize>,
) {
    let reaches = |(value, threshold): (&f32, &f32)| value >= threshold;
    let ((chunks, rest), (threshold_chunks, threshold_rest)) =
        (values.as_chunks::<16>(), thresholds.as_chunks::<16>());
    for (chunk, (values, thresholds)) in chunks.iter().zip(threshold_chunks).enumerate() {
        let flags = values.iter().zip(thresholds).map(reaches).enumerate();
        let mut mask = flags.fold(0_u32, |mask, (lane, flag)| mask | u32::from(flag) << lane);
        while mask != 0 {
            found.push(chunk * 16 + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
    }
    let flags = rest.iter().zip(threshold_rest).map(reaches).enumerate();
    found.extend(flags.filter(|&(_, flag)| flag).map(|(lane, _)| chunks.len() * 16 + lane));
}

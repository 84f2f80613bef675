//! Ranks with ties, and what is built on them.

use rayon::prelude::*;

use crate::linalg::{dot, mean};
use crate::{Error, Result, check};

/// How far apart two computed values can be and still differ only by rounding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rounding {
    Absolute(f64),
    Relative(f64),
}

impl Rounding {
    pub const NONE: Self = Self::Absolute(0.0);

    pub fn at(self, value: f64) -> f64 {
        match self {
            Self::Absolute(gap) => gap,
            Self::Relative(share) => share * value.abs(),
        }
    }
}

/// Ranks from 1, with tied values sharing their mean rank.
pub(crate) fn ranks(values: &[f64], rounding: Rounding) -> Vec<f64> {
    let keyed =
        |(index, value): (usize, &f64)| (convert_sort_key(value.to_bits().cast_signed()), index);
    let value = |key: i64| f64::from_bits(convert_sort_key(key).cast_unsigned());
    let mut sorted = Vec::from_iter(values.iter().enumerate().map(keyed));
    sort_in_parallel(&mut sorted);
    let (mut ranks, mut below) = (vec![0.0; values.len()], 0);
    while let Some(&(first, _)) = sorted.get(below) {
        // A tie is measured from its first value, so that close neighbours cannot chain.
        let reach = value(first) + rounding.at(value(first));
        let tied =
            1 + sorted[below + 1..].iter().take_while(|&&(key, _)| value(key) <= reach).count();
        let rank = below as f64 + (tied + 1) as f64 / 2.0;
        sorted[below..below + tied].iter().for_each(|&(_, index)| ranks[index] = rank);
        below += tied;
    }
    ranks
}

/// From a float's bits to an integer in the same order, which sorts faster, and back.
fn convert_sort_key(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// rayon's own sort is half as fast on each core as the standard library's.
fn sort_in_parallel(keyed: &mut [(i64, usize)]) {
    if keyed.len() < 1 << 18 {
        return keyed.sort_unstable_by_key(|entry| entry.0);
    }
    let (lower, _, upper) = keyed.select_nth_unstable_by_key(keyed.len() / 2, |entry| entry.0);
    rayon::join(|| sort_in_parallel(lower), || sort_in_parallel(upper));
}

/// Spearman's correlation of two lists, such as a model's cosines and people's ratings of the same
/// pairs. Ties share their mean rank.
///
/// ```
/// let rho = conceptology_geometry::spearman(&[1.0, 1.0, 2.0, 2.0], &[1.0, 2.0, 3.0, 4.0])?;
/// assert!((rho - 0.894).abs() < 1e-3);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
///
/// # Errors
/// If the lengths differ or are under 2, a value is not finite, or a list is constant.
pub fn spearman(a: &[f64], b: &[f64]) -> Result<f64> {
    check::same("the lists' lengths", a.len(), b.len())?;
    check::at_least("values", a.len(), 2)?;
    let ranked = |values| {
        check::values(values)?;
        let mut ranked = ranks(values, Rounding::NONE);
        normalise(&mut ranked, Rounding::NONE, "a list").map(|()| ranked)
    };
    Ok(dot(&ranked(a)?, &ranked(b)?).clamp(-1.0, 1.0))
}

pub(crate) fn centre(values: &mut [f64]) {
    let mean = mean(values.iter());
    values.iter_mut().for_each(|value| *value -= mean);
}

/// Centres `values` and scales them to length 1, so that a dot product is a correlation.
/// Values that differ from their mean only by rounding count as constant.
pub(crate) fn normalise(values: &mut [f64], rounding: Rounding, what: &'static str) -> Result<()> {
    let resolution = rounding.at(values.first().copied().unwrap_or(0.0));
    centre(values);
    let largest = values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    if largest <= resolution {
        return Err(Error::NoVariance { what });
    }
    values.iter_mut().for_each(|value| *value /= largest);
    let length = dot(values, values).sqrt();
    values.iter_mut().for_each(|value| *value /= length);
    Ok(())
}

/// Kendall's tau-a of two lists of ranks from [`ranks`], in `n log n` time.
pub(crate) fn kendall_tau_a(a: &[f64], b: &[f64]) -> f64 {
    // Distinct ranks stay distinct when rounded down, as ties span whole positions.
    let mut pairs: Vec<(u32, u32)> = a.iter().zip(b).map(|(&a, &b)| (a as u32, b as u32)).collect();
    pairs.par_sort_unstable();
    // A Fenwick tree counts the earlier pairs at or below each rank of `b`.
    let mut tree = vec![0_u32; pairs.len() + 1];
    let at_or_below = |tree: &[u32], mut rank: usize| {
        let mut count = 0;
        while rank > 0 {
            count += i64::from(tree[rank]);
            rank &= rank - 1;
        }
        count
    };
    let (mut balance, mut earlier) = (0_i64, 0_i64);
    for tied in pairs.chunk_by(|x, y| x.0 == y.0) {
        for &(_, rank) in tied {
            let concordant = at_or_below(&tree, rank as usize - 1);
            let discordant = earlier - at_or_below(&tree, rank as usize);
            balance += concordant - discordant;
        }
        for &(_, rank) in tied {
            let mut node = rank as usize;
            while node < tree.len() {
                tree[node] += 1;
                node += 1 << node.trailing_zeros();
            }
        }
        earlier += tied.len() as i64;
    }
    balance as f64 / (earlier * (earlier - 1) / 2) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_differ_in_their_last_bits_keep_their_order() {
        for count in [0, 1, 2, 9, 300_000] {
            let value = |index: u64| match index % 5 {
                0 => f64::from_bits(1.0_f64.to_bits() + index * 7919 % 1000),
                1 => -f64::from_bits(2.0_f64.to_bits() + index * 7919 % 1000),
                2 => [0.0, -0.0, 5e-324][index as usize % 3],
                _ => (index as f64).sin() * 1e9,
            };
            let values = Vec::from_iter((0..count).map(value));
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            let mean_rank = |value: &f64| {
                let ends =
                    [sorted.partition_point(|x| x < value), sorted.partition_point(|x| x <= value)];
                (ends[0] + 1 + ends[1]) as f64 / 2.0
            };
            assert_eq!(
                ranks(&values, Rounding::NONE),
                Vec::from_iter(values.iter().map(mean_rank))
            );
        }
    }
}

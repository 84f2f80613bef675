//! Pearson's correlation between every two features, summed over the tokens where both are active.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;

use super::progress::{ProgressCallback, ProgressCounter};
use crate::rows::split_into_blocks;
use crate::top_k::{Entry, TopKHeaps};
use crate::{Codes, Result, check};

const SOURCE_BLOCK: usize = 512;

/// One feature's activations.
#[derive(Clone, Default)]
struct Feature {
    active: Vec<(usize, f32)>,
    mean: f64,
    /// 0 for a feature that does not vary.
    inverse_deviation: f64,
}

pub(super) fn rank(
    source: &Codes,
    target: &Codes,
    top: usize,
    report: ProgressCallback<'_>,
) -> Result<[Vec<Vec<Entry>>; 2]> {
    let is_non_sink = [source, target].map(Codes::flag_non_sinks);
    let rows: Vec<usize> =
        (0..source.len()).filter(|&row| is_non_sink[0][row] && is_non_sink[1][row]).collect();
    check::at_least("paired rows", rows.len(), 2)?;
    let (sources, targets) = (by_feature(source, &rows), by_feature(target, &rows));

    let create_heaps =
        |heap_count, partners: usize| TopKHeaps::new(heap_count, top.min(partners), f32::MIN);
    let backward = Mutex::new(create_heaps(targets.len(), sources.len()));
    let progress = ProgressCounter::new(sources.len(), report);
    let rank_block = |block: Range<usize>| {
        let mut forward = create_heaps(block.len(), targets.len());
        let mut own_backward = create_heaps(targets.len(), block.len());
        let mut products = vec![0.0; targets.len()];
        for (heap_index, i) in block.clone().enumerate() {
            let a = &sources[i];
            for &(row, x) in &a.active {
                target.row(row).for_each(|(j, y)| products[j] += f64::from(x) * f64::from(y));
            }
            for (j, (product, b)) in products.iter_mut().zip(&targets).enumerate() {
                let covariance = std::mem::take(product) / rows.len() as f64 - a.mean * b.mean;
                let correlation = (covariance * a.inverse_deviation * b.inverse_deviation) as f32;
                forward.push(heap_index, Entry::new(j, correlation));
                own_backward.push(j, Entry::new(i, correlation));
            }
        }
        let mut backward = backward.lock().expect("no thread has panicked");
        for (j, entries) in own_backward.into_ranked().into_iter().enumerate() {
            entries.into_iter().for_each(|entry| backward.push(j, entry));
        }
        progress.advance(block.len());
        forward.into_ranked()
    };
    let forward = split_into_blocks(sources.len(), SOURCE_BLOCK)
        .into_par_iter()
        .flat_map_iter(rank_block)
        .collect();
    Ok([forward, backward.into_inner().expect("no thread has panicked").into_ranked()])
}

fn by_feature(codes: &Codes, rows: &[usize]) -> Vec<Feature> {
    let mut features = vec![Feature::default(); codes.features()];
    for &row in rows {
        codes.row(row).for_each(|(feature, value)| features[feature].active.push((row, value)));
    }
    let count = rows.len() as f64;
    for feature in &mut features {
        let values = || feature.active.iter().map(|&(_, value)| f64::from(value));
        let mean = values().sum::<f64>() / count;
        let silent = (count - feature.active.len() as f64) * mean * mean;
        let variance = (values().map(|value| (value - mean).powi(2)).sum::<f64>() + silent) / count;
        // Variation below f32's resolution is rounding.
        let varies = variance.sqrt() > mean * f64::from(f32::EPSILON);
        feature.inverse_deviation = if varies { variance.sqrt().recip() } else { 0.0 };
        feature.mean = mean;
    }
    features
}

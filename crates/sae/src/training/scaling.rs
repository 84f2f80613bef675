//! Training sees rows with mean zero and a total variance of 1, so that one rate suits any model.

use rayon::prelude::*;

use crate::statistics::sink_limit;
use crate::{Error, Result, check, simd};

pub(super) struct Scaling {
    pub mean: Vec<f32>,
    /// The root mean square distance from the mean.
    pub spread: f32,
    sink_limit: f64,
}

impl Scaling {
    pub fn of(rows: &[&[f32]]) -> Result<Self> {
        check::at_least("rows", rows.len(), 2)?;
        let norms: Vec<f64> = rows.par_iter().map(|row| norm(row)).collect();
        let sink_limit = sink_limit(&norms);
        let kept = rows.iter().zip(norms).filter(|&(_, norm)| norm <= sink_limit);
        let kept: Vec<&[f32]> = kept.map(|(&row, _)| row).collect();

        let mut sums = vec![0.0; rows[0].len()];
        for row in &kept {
            sums.iter_mut().zip(*row).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        let mean: Vec<f32> = sums.iter().map(|sum| (sum / kept.len() as f64) as f32).collect();
        let squared_distance = |row: &&[f32]| {
            let mut offset = row.to_vec();
            simd::add_scaled(&mut offset, -1.0, &mean);
            f64::from(simd::dot(&offset, &offset))
        };
        let spread = (kept.iter().map(squared_distance).sum::<f64>() / kept.len() as f64).sqrt();
        match spread > 0.0 {
            true => Ok(Self { mean, spread: spread as f32, sink_limit }),
            false => Err(Error::NoVariance { what: "the rows" }),
        }
    }

    pub fn is_sink(&self, row: &[f32]) -> bool {
        norm(row) > self.sink_limit
    }

    pub fn apply(&self, row: &mut [f32]) {
        simd::add_scaled(row, -1.0, &self.mean);
        simd::scale(row, self.spread.recip());
    }
}

fn norm(row: &[f32]) -> f64 {
    simd::dot(row, row).sqrt().into()
}

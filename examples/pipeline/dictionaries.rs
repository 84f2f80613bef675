//! Matches one SAE's features to another's, against a random-rotation null.

use anyhow::Result;
use conceptology_geometry::Translator;
use conceptology_nulls::{Outcome, RandomRotation, Trials};
use conceptology_sae::{Dictionary, Matching, Scores};
use faer::Mat;

use crate::pipeline::progress;

/// The number of draws from the null.
pub const DRAW_COUNT: usize = 199;
/// Each draw rotates only this many features, so that all draws cost about as much as one match.
pub const SAMPLE_SIZE: usize = 64;

/// Each source feature's best cosine in the target, and the same for a null.
#[derive(Debug)]
pub struct FeatureMatch {
    /// The best cosine of each source feature, after the translator.
    pub cosines: Scores,
    /// The best cosines of all draws. A draw rotates a sample of the features before the translator.
    pub null_cosines: Scores,
    /// The sample's median cosine, against that of each draw.
    pub median_test: Outcome,
}

impl FeatureMatch {
    /// Matches `source` to `target`, through `translator` if there is one.
    pub fn measure(
        source: &Dictionary,
        target: &Dictionary,
        translator: Option<&Translator>,
        seed: u64,
    ) -> Result<Self> {
        let find_best_cosines = |features: &Dictionary| {
            let mapped = translator.map(|map| features.mapped(|block| map.map_directions(block)));
            let mapped = mapped.transpose()?;
            let matching = Matching::new().progress(progress::track_task("Computing cosines"));
            anyhow::Ok(
                matching.cosine(mapped.as_ref().unwrap_or(features), target)?.forward().scores(),
            )
        };
        let cosines = find_best_cosines(source)?;

        let sample_size = SAMPLE_SIZE.min(source.features());
        let sample =
            Vec::from_iter((0..sample_size).map(|index| index * source.features() / sample_size));
        let null_cosines =
            find_best_cosines(&draw_rotations(&source.select(&sample)?, translator, seed)?)?;
        let medians =
            null_cosines.chunks(sample_size).map(|draw| Ok(Scores::new(draw.into())?.median()));
        let median_test =
            Outcome::new(cosines.select(&sample)?.median(), medians.collect::<Result<_>>()?)?;
        Ok(Self { cosines, null_cosines, median_test })
    }
}

/// `features` under each of many random rotations, in the translator's standardised coordinates.
fn draw_rotations(
    features: &Dictionary,
    translator: Option<&Translator>,
    seed: u64,
) -> Result<Dictionary> {
    let (directions, width) = (features.directions(), features.width());
    let get_scale =
        |column: usize| translator.map_or(1.0, |map| map.source_scaling().scale()[column]);
    let standardised = Mat::from_fn(width, directions.nrows(), |column, feature| {
        f64::from(directions[(feature, column)]) / get_scale(column)
    });
    // Only the basis of the features' span needs rotating, which is far smaller than a full rotation.
    let decomposition = standardised.qr();
    let null = RandomRotation::new(decomposition.compute_thin_Q().as_ref())?;
    let draws = Trials::new(DRAW_COUNT, seed).map(&null, |basis| {
        let rotated = basis * decomposition.thin_R();
        let values = rotated.col_iter().flat_map(|feature| feature.iter().enumerate());
        values.map(|(column, value)| (value * get_scale(column)) as f32).collect::<Vec<_>>()
    });
    Ok(Dictionary::from_row_major(draws.concat(), width)?)
}

//! Null translators, which a fitted translator must outperform.

use anyhow::Result;
use conceptology_geometry::Translator;
use conceptology_nulls::{Null, Outcome, RandomRotation, Rng, RowShuffle};
use faer::{Mat, MatRef};

use super::experiment_config::ExperimentConfig;

/// One value for each of the paper's two rotation nulls.
#[derive(Clone, Debug)]
pub struct RotationNulls<T = Outcome> {
    /// The rotation's rows are permuted.
    pub row_shuffled: T,
    /// The rotation is drawn uniformly at random.
    pub random: T,
}

impl<T> RotationNulls<T> {
    /// Applies `function` to both values.
    pub fn try_map<U>(
        &self,
        mut function: impl FnMut(&T) -> Result<U>,
    ) -> Result<RotationNulls<U>> {
        Ok(RotationNulls {
            row_shuffled: function(&self.row_shuffled)?,
            random: function(&self.random)?,
        })
    }
}

/// One statistic of a fitted translator, against three kinds of null translator.
#[derive(Debug)]
pub struct TranslatorNulls {
    /// The rotation is replaced.
    pub rotations: RotationNulls,
    /// The translator is refit on pairs that are permuted within strata of nearly equal length.
    pub length: Outcome,
}

impl TranslatorNulls {
    /// The fitted translator's value.
    pub fn get_observed(&self) -> f64 {
        self.rotations.random.observed()
    }
}

/// Either of the rotation nulls.
pub(super) struct RotationNull(Box<dyn Null<Draw = Mat<f64>> + Sync>);

impl Null for RotationNull {
    type Draw = Mat<f64>;

    fn observed(&self) -> Mat<f64> {
        self.0.observed()
    }

    fn draw(&self, rng: &mut Rng) -> Mat<f64> {
        self.0.draw(rng)
    }
}

/// Both nulls of `rotation`.
pub(super) fn build_rotation_nulls(
    rotation: MatRef<'_, f64>,
) -> Result<RotationNulls<RotationNull>> {
    Ok(RotationNulls {
        row_shuffled: RotationNull(Box::new(RowShuffle::new(rotation)?)),
        random: RotationNull(Box::new(RandomRotation::new(rotation)?)),
    })
}

/// `statistic` of `translator`, against both rotation nulls. `label` names the progress task.
pub(super) fn test_against_rotations(
    translator: &Translator,
    config: &ExperimentConfig,
    label: &str,
    statistic: impl Fn(&Translator) -> Result<f64> + Sync,
) -> Result<RotationNulls> {
    let trials = config.build_trials(config.draw_count, &format!("rotations for {label}"));
    build_rotation_nulls(translator.rotation()?)?.try_map(|null| {
        Ok(trials.run(null, |rotation| statistic(&translator.with_rotation(rotation.as_ref())?))?)
    })
}

//! Building a steering vector in the source, and porting it to the target.

use anyhow::{Context, Result};
use conceptology_geometry::Translator;
use conceptology_nulls::Trials;
use conceptology_steering::{Rule, SteeringVector, TextPair, hash_pairs};
use conceptology_store::{Provenance, TrainingTexts};
use faer::Mat;

use super::nulls::{RotationNulls, build_rotation_nulls};
use super::sides::{ModelBlock, Sides};
use crate::pipeline::behaviour;

/// The mean difference of `contrast`. It records its training texts, so that none is tested on.
pub(super) fn build_vector(model: ModelBlock<'_>, contrast: &[TextPair]) -> Result<SteeringVector> {
    let training_texts = hash_pairs(contrast).add_to_provenance(Provenance::new());
    Ok(behaviour::build_vector(model.run, contrast, model.block)?.with_provenance(training_texts))
}

/// The direction of `vector` in the target space of `translator`, with no provenance.
pub fn port_vector(vector: &SteeringVector, translator: &Translator) -> Result<SteeringVector> {
    let direction = translator
        .map_direction(vector.direction())
        .context("the vector does not match the translator's source model")?;
    Ok(SteeringVector::new(direction)?)
}

/// [`port_vector`], with the provenance of both `models` and what the port inherits from `vector`.
pub(super) fn port_with_provenance(
    vector: &SteeringVector,
    translator: &Translator,
    models: Sides<&Provenance>,
) -> Result<SteeringVector> {
    let mut training_texts = TrainingTexts::default();
    training_texts.extend_from_provenance(vector.provenance());
    let mut provenance = training_texts
        .add_to_provenance(models.target.clone())
        .with_nested("source", models.source);
    // A direction that is meant to be ablated must not be added in the target.
    if vector.provenance().get_fields().rule == Some(&Rule::Ablate.to_string()) {
        provenance = provenance.with("rule", Rule::Ablate);
    }
    Ok(port_vector(vector, translator)?.with_provenance(provenance))
}

/// For each of `vectors`, its ports through `trials` draws from each rotation null. A draw mixes the
/// source's principal coordinates, so that it applies to a ridge map as well as to a rotation.
pub fn port_through_rotation_nulls(
    vectors: &[&SteeringVector],
    translator: &Translator,
    trials: &Trials<'_>,
) -> Result<Vec<RotationNulls<Vec<SteeringVector>>>> {
    let identity = Mat::identity(translator.source_rank(), translator.source_rank());
    let port_all = |rotation: &Mat<f64>| -> Result<Vec<SteeringVector>> {
        let null_translator = translator.turned(rotation.as_ref())?;
        vectors.iter().map(|vector| port_vector(vector, &null_translator)).collect()
    };
    let ports_by_draw = build_rotation_nulls(identity.as_ref())?
        .try_map(|null| trials.map(null, port_all).into_iter().collect::<Result<Vec<_>>>())?;
    let select_vector = |index: usize| {
        ports_by_draw.try_map(|draws| Ok(draws.iter().map(|ports| ports[index].clone()).collect()))
    };
    (0..vectors.len()).map(select_vector).collect()
}

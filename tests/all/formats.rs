//! A committed file of each saved format. The files are never regenerated, as every later release
//! must open them unchanged.

use anyhow::Result;
use conceptology_geometry::{Alignment, Moments, Probe, Translator};
use conceptology_steering::{ControlVector, SteeringVector};
use conceptology_store::Bundle;

fn get_fixture_path(name: &str) -> String {
    format!("tests/fixtures/format-1/{name}.safetensors")
}

#[test]
fn files_of_format_1_open_and_still_agree_with_one_another() -> Result<()> {
    let mut activations = Bundle::load_kind(get_fixture_path("activations"), "activations")?;
    let rows = activations.take("block.1")?;
    assert_eq!(
        (rows.shape(), &activations.labels[..]),
        ((2, 32), &["1".to_owned(), "2".into()][..])
    );

    let (original, ported, ridge) = (
        SteeringVector::load(get_fixture_path("source-vector"))?,
        SteeringVector::load(get_fixture_path("vector"))?,
        Translator::load(get_fixture_path("steering-translator"))?,
    );
    assert_eq!(original.block_in(&activations.provenance)?, 1);
    for translator in
        [ridge, Alignment::ridge().fit_moments(&Moments::load(get_fixture_path("moments"))?)?]
    {
        assert!(
            (translator.map_direction(original.direction())? - ported.direction()).norm_l2() < 1e-9
        );
    }
    assert_eq!(ControlVector::load(get_fixture_path("control-vector"))?.get(1), Some(&original));

    let rotation = Translator::load(get_fixture_path("translator"))?.in_language("eng")?;
    let (original, ported) =
        (Probe::load(get_fixture_path("source-probe"))?, Probe::load(get_fixture_path("probe"))?);
    let mapped = rotation.map_probe(&original)?;
    assert!(
        (mapped.weights() - ported.weights()).norm_l2() + (mapped.bias() - ported.bias()).abs()
            < 1e-9
    );
    Ok(())
}

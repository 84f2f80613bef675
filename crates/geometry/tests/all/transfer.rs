//! Layer selection and probe transfer, on synthetic models with a known answer.

use std::collections::BTreeSet;

use conceptology_geometry::faer::Mat;
use conceptology_geometry::{
    Alignment, ConceptPairProbes, ConceptScan, CrossValidatedPort, Error, Folds, Parallel,
    ProbeScore, Result, Split, Translator, compute_relative_depth, find_block_at_depth,
    sample_concept_pairs,
};

use crate::{assert_close, draw_noise};

const CONCEPT_COUNT: usize = 120;
const WIDTH: usize = 8;

/// The same concepts for every `model_seed`, plus noise that differs by model and language.
fn build_parallel(noise_scale: f64, model_seed: u64) -> Result<Parallel> {
    let build_rows = |seed| {
        draw_noise(CONCEPT_COUNT, WIDTH, 1) + draw_noise(CONCEPT_COUNT, WIDTH, seed) * noise_scale
    };
    Parallel::new(["a", "b", "c", "d"].into_iter().zip((10 * model_seed..).map(build_rows)))
}

fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn the_scan_selects_the_block_with_the_least_noise() -> Result<()> {
    let scan = ConceptScan::measure([7, 2, 4], |block| build_parallel(block as f64 / 4.0, 1))?;
    assert_eq!((scan.peak_block, &scan.blocks[..]), (2, &[7, 2, 4][..]));
    assert!(scan.scores[1] > scan.scores[2] && scan.scores[2] > scan.scores[0], "{scan:?}");
    assert_eq!(ConceptScan::measure(3..6, |_| build_parallel(0.0, 1))?.peak_block, 3);
    let empty_scan = ConceptScan::measure([], |_| build_parallel(0.0, 1));
    assert!(matches!(empty_scan, Err(Error::TooFew { .. })));
    Ok(())
}

#[test]
fn relative_depth_round_trips_and_is_clamped() {
    for block in 0..30 {
        assert_eq!(find_block_at_depth(compute_relative_depth(block, 30), 30), block);
    }
    let blocks = [-1.0, 0.0, f64::NAN, 2.0].map(|depth| find_block_at_depth(depth, 30));
    assert_eq!((blocks, find_block_at_depth(0.5, 0)), ([0, 0, 0, 29], 0));
}

#[test]
fn concept_pairs_are_distinct_and_balanced() {
    let concepts = Vec::from_iter(100..110);
    let pairs = sample_concept_pairs(&concepts, 30, 0);
    assert_eq!(BTreeSet::from_iter(pairs.iter().map(|&[a, b]| (a.min(b), a.max(b)))).len(), 30);
    for concept in &concepts {
        assert_eq!(pairs.iter().filter(|pair| pair.contains(concept)).count(), 6);
    }
    assert!(sample_concept_pairs(&[], 30, 0).is_empty());
}

#[test]
fn concept_pair_probes_transfer_only_through_the_fitted_rotation() -> Result<()> {
    let (source, target) = (build_parallel(0.1, 1)?, build_parallel(0.1, 2)?);
    let Split { fit, held_out } = Split::random(CONCEPT_COUNT, 0.3, 0)?;
    let translator =
        Alignment::default().fit_parallel(&source.select(&fit)?, &target.select(&fit)?)?;
    let train =
        |pairs: &[[usize; 2]]| ConceptPairProbes::train(&source, &target, &translator, &fit, pairs);
    let probes = train(&sample_concept_pairs(&held_out, 200, 0))?;
    assert_eq!(probes.evaluate_native()?, [1.0; 200]);
    assert_eq!(probes.evaluate_ported(&translator)?, [1.0; 200]);
    let negated = translator.with_rotation((-translator.rotation()?).as_ref())?;
    assert!(compute_mean(&probes.evaluate_ported(&negated)?) < 0.25);

    assert!(matches!(train(&[]), Err(Error::TooFew { .. })));
    assert!(matches!(train(&[[0, CONCEPT_COUNT]]), Err(Error::Index { .. })));
    Ok(())
}

#[test]
fn a_cross_validated_port_recalibrates_its_threshold_and_skips_one_class_folds() -> Result<()> {
    let source = draw_noise(100, 4, 1);
    let target = &source + Mat::full(100, 4, 50.0);
    let labels = Vec::from_iter(source.col(0).iter().map(|&value| value > 0.0));
    let identity = Translator::identity(4)?;
    let train = |labels: &[bool], splits: &[Split]| {
        CrossValidatedPort::train(source.as_ref(), target.as_ref(), labels, splits, &identity)
    };
    let mut splits = Folds::random(&labels, 5, 0)?.splits().to_vec();
    splits[0].held_out.retain(|&index| labels[index]);

    let port = train(&labels, &splits)?;
    let expected_indices = splits[1..].iter().flat_map(|split| split.held_out.clone());
    assert_eq!(port.test_indices, Vec::from_iter(expected_indices));
    assert_close(&port.ported_scores, &port.source_scores, 1e-9);
    let test_labels = Vec::from_iter(port.test_indices.iter().map(|&index| labels[index]));
    assert!(ProbeScore::new(&port.ported_scores, &test_labels)?.accuracy > 0.85);
    assert_eq!(port.compute_ported_auroc(&identity)?, port.native_auroc);

    assert!(matches!(train(&labels, &splits[..1]), Err(Error::TooFew { .. })));
    assert!(matches!(train(&labels[1..], &splits), Err(Error::Mismatch { .. })));
    splits[1].held_out.push(100);
    assert!(matches!(train(&labels, &splits), Err(Error::Index { .. })));
    Ok(())
}

//! Verdicts on synthetic data and on given figures. Each is positive only for the right reason.

use anyhow::Result;
use conceptology::pipeline::behaviour::Effect;
use conceptology::pipeline::transfer::{
    Certificate, CorpusFeatures, Drift, DriftVerdict, ExperimentConfig, FittedAlignment, Gate,
    MeaningVerdict, ProbeTransfer, ProbeVerdict, RotationNulls, SimilarityAnalysis, SteeringTest,
    SteeringVerdict, TranslatorNulls,
};
use conceptology::report::transfer::summarise_similarity;
use conceptology_geometry::{Alignment, Parallel, PortedProbe, Probe, Split};
use conceptology_nulls::Outcome;
use faer::Mat;

use crate::draw_noise;

const CONCEPT_COUNT: usize = 240;
const LANGUAGES: [&str; 4] = ["a", "b", "c", "d"];

/// The scale of each signal in a model's rows, beside noise of scale 1.
#[derive(Clone, Copy, Default)]
struct SignalScales {
    meaning: f64,
    spelling: f64,
    length: f64,
}

/// Every model gets the same meanings, spellings and lengths, through its own random projections.
fn simulate_features(scales: SignalScales, width: usize, model: u64) -> Result<CorpusFeatures> {
    let draw_columns = |column_count, seed| draw_noise(CONCEPT_COUNT, column_count, seed);
    let project = |signal: Mat<f64>, seed: u64| {
        let column_count = signal.ncols();
        signal * draw_noise(column_count, width, 1000 * model + seed) / (column_count as f64).sqrt()
    };
    // Languages share some spelling, as they do through names and cognates.
    let draw_spelling =
        |language: u64| draw_columns(20, 10 + language) + draw_columns(20, 20) * 0.5;
    let draw_lengths = |language: u64| draw_columns(1, 30) + draw_columns(1, 31 + language) * 0.1;
    let draw_rows = |language: u64| {
        let language_offset =
            Mat::full(CONCEPT_COUNT, 1, 5.0) * draw_noise(1, width, 1000 * model + 200 + language);
        project(draw_columns(12, 1), 1) * scales.meaning
            + project(draw_spelling(language), 2) * scales.spelling
            + project(draw_lengths(language), 3) * scales.length
            + draw_columns(width, 1000 * model + 100 + language)
            + language_offset
    };
    let build_parallel =
        |draw: &dyn Fn(u64) -> Mat<f64>| Parallel::new(LANGUAGES.into_iter().zip((0..).map(draw)));
    Ok(CorpusFeatures {
        rows: build_parallel(&draw_rows)?,
        lexical: build_parallel(&|language| project(draw_spelling(language), 4))?,
        inverse_lengths: build_parallel(&draw_lengths)?,
    })
}

fn analyse_simulation(scales: SignalScales) -> Result<(SimilarityAnalysis, ProbeTransfer)> {
    let config = ExperimentConfig {
        split: Split::random(CONCEPT_COUNT, 0.3, 0)?,
        fit_texts: Default::default(),
        alignment: Alignment::default(),
        draw_count: 199,
        seed: 0,
    };
    let (source, target) = (simulate_features(scales, 24, 1)?, simulate_features(scales, 32, 2)?);
    let alignment = FittedAlignment::fit(&source, &target, &config)?;
    Ok((SimilarityAnalysis::measure(&alignment)?, ProbeTransfer::measure(&alignment)?))
}

#[test]
fn planted_meaning_is_shared_and_its_probes_transfer() -> Result<()> {
    let (similarity, probes) =
        analyse_simulation(SignalScales { meaning: 2.0, spelling: 1.0, length: 0.5 })?;
    assert_eq!(
        (similarity.judge(), similarity.is_length_confounded()),
        (MeaningVerdict::Shared, false)
    );
    assert!(summarise_similarity(&similarity)[0].starts_with("The two models share meaning"));
    assert_eq!(probes.judge(MeaningVerdict::Shared), ProbeVerdict::Transfers);
    assert!(
        probes.ported.get_observed() > 0.9 && (probes.compute_null_accuracy() - 0.5).abs() < 0.03
    );
    Ok(())
}

#[test]
fn shared_length_alone_exceeds_the_paper_nulls_but_not_the_length_null() -> Result<()> {
    for length in [1.0, 30.0] {
        let (similarity, probes) =
            analyse_simulation(SignalScales { length, ..Default::default() })?;
        assert!(
            similarity.meaning_shuffle.z() > Some(10.0) && similarity.gaussian.z() > Some(10.0)
        );
        assert!(similarity.is_length_confounded());
        assert_eq!(similarity.judge(), MeaningVerdict::ExplainedByLength);
        // Even a wrong verdict on meaning would not let these probes pass.
        let verdict = probes.judge(MeaningVerdict::Shared);
        assert!(
            matches!(verdict, ProbeVerdict::WithinNulls | ProbeVerdict::ExplainedByLength),
            "{verdict:?}"
        );
    }
    Ok(())
}

#[test]
fn shared_spelling_is_not_meaning_even_with_length() -> Result<()> {
    for length in [0.0, 3.0] {
        let scales = SignalScales { meaning: 0.0, spelling: 8.0, length };
        let (similarity, _) = analyse_simulation(scales)?;
        let cross_language = &similarity.cross_language.as_ref().unwrap().agreement;
        assert!(similarity.same_texts.top1.get_value() > 0.9);
        assert!(cross_language.rsa.length_null.p() <= 0.01);
        assert_ne!(similarity.judge(), MeaningVerdict::Shared);
    }
    Ok(())
}

#[test]
fn noise_is_neither_meaning_nor_length() -> Result<()> {
    let (similarity, probes) = analyse_simulation(SignalScales::default())?;
    assert!(similarity.judge() != MeaningVerdict::Shared && !similarity.is_length_confounded());
    assert_eq!(probes.judge(similarity.judge()), ProbeVerdict::WithinNulls);
    Ok(())
}

/// 200 draws with a mean of `null_mean` and a standard deviation of about 0.01.
fn build_outcome(observed: f64, null_mean: f64) -> Outcome {
    Outcome::new(observed, [null_mean - 0.01, null_mean + 0.01].repeat(100)).unwrap()
}

fn build_rotation_nulls(observed: f64, [row_shuffled, random]: [f64; 2]) -> RotationNulls {
    RotationNulls {
        row_shuffled: build_outcome(observed, row_shuffled),
        random: build_outcome(observed, random),
    }
}

fn build_nulls(observed: f64, rotation_means: [f64; 2], length_mean: f64) -> TranslatorNulls {
    TranslatorNulls {
        rotations: build_rotation_nulls(observed, rotation_means),
        length: build_outcome(observed, length_mean),
    }
}

#[test]
fn each_probe_verdict_follows_from_its_figures() {
    use MeaningVerdict::{ExplainedBySpelling, Shared};
    for (random_mean, length_mean, lexical_ported, meaning, native, expected) in [
        (0.9, 0.6, 0.6, Shared, 0.9, ProbeVerdict::WithinNulls),
        (0.5, 0.87, 0.6, Shared, 0.9, ProbeVerdict::ExplainedByLength),
        (0.5, 0.6, 0.87, Shared, 0.9, ProbeVerdict::ExplainedBySpelling),
        (0.5, 0.6, 0.6, ExplainedBySpelling, 0.9, ProbeVerdict::NoSharedMeaning),
        (0.5, 0.6, 0.6, Shared, 0.96, ProbeVerdict::TransfersWithLoss),
        (0.5, 0.6, 0.6, Shared, 0.94, ProbeVerdict::Transfers),
    ] {
        let ported = build_nulls(0.9, [0.5, random_mean], length_mean);
        let probes =
            ProbeTransfer { pair_count: 300, native, ported, lexical_native: 0.6, lexical_ported };
        assert_eq!(probes.judge(meaning), expected);
    }
}

#[test]
fn each_gate_alone_withholds_the_certificate() -> Result<()> {
    let probe = Probe::new(vec![1.0], 0.0)?;
    let build_passing = || Certificate {
        name: "label".into(),
        native_auroc: 0.8,
        ported: build_rotation_nulls(0.8, [0.5, 0.5]),
        length_null: build_outcome(0.8, 0.6),
        source_accuracy: 0.8,
        ported_accuracy: 0.75,
        probe: PortedProbe { source: probe.clone(), target: probe.clone() },
    };
    assert!(build_passing().is_certified());
    let with_rotations = |ported| Certificate { ported, ..build_passing() };
    let insignificant = Outcome::new(0.8, [0.1, 0.9].repeat(100))?;
    let insignificant = RotationNulls { random: insignificant, ..build_passing().ported };
    for (certificate, expected) in [
        (Certificate { native_auroc: 0.74, ..build_passing() }, Gate::Performance),
        (Certificate { native_auroc: 0.91, ..build_passing() }, Gate::Performance),
        (Certificate { ported_accuracy: 0.69, ..build_passing() }, Gate::Performance),
        (with_rotations(build_rotation_nulls(0.8, [0.56, 0.5])), Gate::RowShuffledNull),
        (with_rotations(build_rotation_nulls(0.8, [0.5, 0.44])), Gate::RandomRotationNull),
        (with_rotations(insignificant), Gate::RandomRotationNull),
        (
            Certificate { length_null: build_outcome(0.8, 0.76), ..build_passing() },
            Gate::LengthNull,
        ),
    ] {
        assert_eq!(certificate.list_failed_gates(), [expected]);
        assert!(!certificate.is_certified());
    }
    Ok(())
}

#[test]
fn each_steering_verdict_follows_from_its_figures() {
    for (native, random_mean, length_mean, lexical, expected) in [
        (Some(0.0), 0.0, 0.0, None, SteeringVerdict::NoNativeEffect),
        (Some(1.0), 0.98, 0.0, None, SteeringVerdict::WithinNulls),
        (Some(1.0), 0.0, 1.0, None, SteeringVerdict::WithinNulls),
        (Some(1.0), 0.0, 0.0, Some(1.0), SteeringVerdict::ExplainedBySpelling),
        (Some(1.0), 0.96, 0.98, Some(0.9), SteeringVerdict::Transfers),
        (None, 0.0, 0.0, None, SteeringVerdict::Transfers),
    ] {
        let test = SteeringTest {
            alpha: 0.3,
            ported: Effect { added: vec![1.0], subtracted: vec![0.0] },
            nulls: build_nulls(1.0, [0.0, random_mean], length_mean),
            native,
            lexical,
            ported_curve: Vec::new(),
            native_curve: None,
        };
        assert_eq!(test.judge(), expected, "{test:?}");
    }
}

#[test]
fn the_identity_is_used_unless_a_fitted_translator_is_more_accurate() {
    let drift = Drift {
        block_drifts: Vec::new(),
        identity_cosine: 0.9,
        translator_cosine: 0.9 + 1e-12,
        steering_translator_cosine: 0.91,
    };
    assert_eq!(drift.judge_translator(), DriftVerdict::UseIdentity);
    assert_eq!(drift.judge_steering_translator(), DriftVerdict::UseFitted);
}

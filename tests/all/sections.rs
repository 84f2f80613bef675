//! Sections 3 to 7b and 11 on tiny random-weight models: the structure that each must and must not
//! find. Also the harness that runs any section.

use std::collections::BTreeMap;

use anyhow::Result;
use conceptology::cli::output::WrittenReport;
use conceptology::pipeline::context::ExperimentContext;
use conceptology::pipeline::corpus::Corpus;
use conceptology::pipeline::dictionaries::FeatureMatch;
use conceptology::pipeline::paper::clusters::{AnisotropyVerdict, ClusterTest, plant_clusters};
use conceptology::pipeline::paper::disjoint::{DisjointVerdict, GeometryComparison, RsaTest};
use conceptology::pipeline::paper::features::{FeaturesResult, LawVerdict, MapKind, MapResult};
use conceptology::pipeline::paper::synthetic_world::{Language, World, find_shared_symbols};
use conceptology::pipeline::paper::topology::TextSource;
use conceptology::pipeline::paper::word_ratings::read_ratings;
use conceptology::pipeline::statistics::estimate_rate;
use conceptology::pipeline::transfer::{MeaningVerdict, Sides};
use conceptology::report::{Report, paper};
use conceptology_geometry::Alignment;
use conceptology_nulls::{Outcome, Trials};
use conceptology_residual::{Model, Protocol};
use conceptology_sae::Dictionary;
use conceptology_store::Columns;
use faer::Mat;

use crate::examples::*;
use crate::process::{read_report, run_command};
use crate::{BERT, CHAT, GPT2, LLAMA, TestDirectory, assert_error_contains, draw_noise, parse};

/// Runs a section with `--quick`. Its cache and output are `cache` and `out` in `directory`.
pub fn run_quick_in<A: clap::Parser>(
    directory: &TestDirectory,
    run: fn(&A) -> Result<WrittenReport>,
    models: &[&str],
    flags: &[&str],
) -> Result<Report> {
    let (cache, out, model_list) =
        (directory.path("cache"), directory.path("out"), models.join(","));
    let mut common_flags = vec!["--quick", "--cache", &cache, "--out", &out];
    if !models.is_empty() {
        common_flags.extend(["--models", &model_list]);
    }
    let report = run(&parse(&common_flags, flags)?)?.report;
    assert!(std::fs::read_to_string(directory.path("out/report.html"))?.contains("<table>"));
    println!("{report}{:#?}", report.figures);
    Ok(report)
}

/// The figures of [`run_quick_in`] in a new directory.
pub fn run_quick<A: clap::Parser>(
    run: fn(&A) -> Result<WrittenReport>,
    models: &[&str],
    flags: &[&str],
) -> Result<BTreeMap<String, f64>> {
    Ok(run_quick_in(&TestDirectory::new(), run, models, flags)?.figures)
}

fn build_quick_context(directory: &TestDirectory) -> ExperimentContext {
    let cache_directory = directory.root().join("cache");
    ExperimentContext { seed: 0, is_quick: true, protocol: Protocol::default(), cache_directory }
}

/// Writes a corpus whose second language is the first with a suffix, but `offset` concepts later,
/// and returns its path. At offset 0 the languages share their spelling, and otherwise nothing.
fn write_offset_corpus(directory: &TestDirectory, offset: usize) -> Result<String> {
    let corpus = Corpus::load_built_in(&[])?;
    for (name, suffix, offset) in [("corpus/a.txt", "", 0), ("corpus/b.txt", " So.", offset)] {
        let format_line = |index| format!("{}{suffix}\n", corpus.get_texts(&[index + offset])[0]);
        directory.write(name, String::from_iter((0..120).map(format_line)));
    }
    Ok(directory.path("corpus"))
}

#[test]
fn planted_clusters_exceed_the_anisotropy_null_and_correlated_noise_does_not() -> Result<()> {
    let rows = draw_noise(150, 3, 0) * draw_noise(3, 20, 1) + draw_noise(150, 20, 2) * 0.3;
    let trials = Trials::new(199, 0);
    let unclustered = ClusterTest::measure(rows.as_ref(), 4, &trials)?;
    assert!(unclustered.column_shuffle.p() <= 0.01);
    assert_eq!(unclustered.judge(), AnisotropyVerdict::ExplainedByCovariance);
    let planted = plant_clusters(rows.as_ref(), 4, 8.0, 0)?;
    let clustered = ClusterTest::measure(planted.as_ref(), 4, &trials)?;
    assert_eq!(clustered.judge(), AnisotropyVerdict::ExceedsNull);
    Ok(())
}

#[test]
fn section_3_detects_planted_clusters_among_generated_texts() -> Result<()> {
    let figures =
        run_quick(sec03_topology::run, &[CHAT], &["--embedder", BERT, "--clusters", "3"])?;
    assert!(figures["planted_8_anisotropy_null_z"] > 3.0);
    assert!(figures["planted_0_anisotropy_null_z"] < 3.0);
    Ok(())
}

#[test]
fn section_3_finds_clusters_in_texts_on_three_subjects() -> Result<()> {
    let (directory, embedder) = (TestDirectory::new(), Model::load(BERT)?);
    let context = build_quick_context(&directory);
    let measure_texts = |text_count: usize| {
        let subjects = ["harbour ", "quickly ", "9 + 9 "].map(|subject| subject.repeat(4));
        let texts = (0..text_count).map(|index| format!("{}{index}", subjects[index % 3]));
        sec03_topology::measure_clusters(
            TextSource::Generated(texts.collect()),
            &embedder,
            3,
            &context,
        )
    };
    let result = measure_texts(60)?;
    assert_eq!(result.clusters.judge(), AnisotropyVerdict::ExceedsNull);
    assert_eq!(result.find_detection_threshold(), Some(8.0));
    assert_error_contains(measure_texts(11), "3 clusters need 12 texts, but there are 11");
    Ok(())
}

#[test]
fn section_4_finds_concepts_only_if_the_languages_are_aligned() -> Result<()> {
    let directory = TestDirectory::new();
    let run_at_offset = |offset| {
        let corpus = write_offset_corpus(&directory, offset)?;
        run_quick(sec04_depth::run, &[LLAMA], &["--embedder", BERT, "--corpus", &corpus])
    };
    assert!(run_at_offset(0)?["model_1_mean"] > 0.9);
    let unaligned = run_at_offset(200)?;
    assert!(unaligned["model_1_mean"] < 2.0 * unaligned["chance"]);
    Ok(())
}

#[test]
fn section_5_finds_full_agreement_only_within_a_model() -> Result<()> {
    let same = run_quick(sec05_geometry::run, &[LLAMA, LLAMA], &[])?;
    assert!(same["rsa"] > 0.999);
    assert_eq!(same["top1"], 1.0);
    assert!((same["familiarity"] - same["familiarity_native"]).abs() < 0.05);
    assert!(run_quick(sec05_geometry::run, &[LLAMA, GPT2], &[])?["rsa"] < 0.9);
    Ok(())
}

/// Random weights never share meaning, so the corpus decides which control explains the scores.
#[test]
fn section_5_names_the_control_that_explains_the_agreement() -> Result<()> {
    let (directory, model) = (TestDirectory::new(), Model::load(LLAMA)?);
    let (models, context) =
        (Sides { source: &model, target: &model }, build_quick_context(&directory));
    for (offset, expected_verdict, expected_text) in [
        (0, MeaningVerdict::ExplainedBySpelling, "ahead of spelling alone"),
        (200, MeaningVerdict::ExplainedByLength, "ahead of length alone"),
    ] {
        let path = write_offset_corpus(&directory, offset)?;
        let corpus = Corpus::read(path.as_ref(), &[], &Columns::default())?;
        let results = sec05_geometry::measure_geometry(models, &corpus, &context)?;
        assert_eq!(results[0].similarity.judge(), expected_verdict);
        let mut report = Report::new(paper::geometry::TITLE);
        paper::geometry::render(&results, &mut report);
        assert!(report.verdict[0].contains(expected_text), "{report}");
    }
    Ok(())
}

#[test]
fn section_6_finds_shared_coordinates_only_within_a_model() -> Result<()> {
    assert_eq!(run_quick(sec06_laws::run, &[LLAMA, LLAMA, CHAT], &[])?["top1_unmapped"], 1.0);
    assert!(run_quick(sec06_laws::run, &[LLAMA, GPT2, CHAT], &[])?["top1_unmapped"] < 0.2);
    Ok(())
}

#[test]
fn law_3_is_refuted_only_by_the_correct_map_between_trained_dictionaries() -> Result<()> {
    let rotation = draw_noise(48, 48, 0).qr().compute_thin_Q();
    let (rows, source) = (draw_noise(200, 48, 1), Dictionary::random(300, 48, 2)?);
    let translator = Alignment::raw().fit(rows.as_ref(), (&rows * &rotation).as_ref())?;
    let target = source.mapped(|block| anyhow::Ok::<Mat<f64>>(block * &rotation))?;
    let match_features = |translator| FeatureMatch::measure(&source, &target, translator, 0);
    let measure_map = |translator| {
        anyhow::Ok(MapResult {
            kind: MapKind::RawRotation,
            sentence_top1: estimate_rate([true])?,
            features: match_features(translator)?,
            fineness_correlation: 0.0,
            fineness_bins: Vec::new(),
        })
    };
    let (mapped, unmapped) = (measure_map(Some(&translator))?, measure_map(None)?);
    assert!(
        mapped.features.cosines.median() > 0.999 && mapped.features.null_cosines.median() < 0.5
    );
    assert!(
        (unmapped.features.cosines.median() - unmapped.features.null_cosines.median()).abs() < 0.03
    );

    for (seed_match, expected) in [
        (Some(match_features(Some(&translator))?), [LawVerdict::Refuted, LawVerdict::Holds]),
        (Some(match_features(None)?), [LawVerdict::Untestable; 2]),
        (None, [LawVerdict::Untestable; 2]),
    ] {
        let result = FeaturesResult {
            evaluations: Vec::new(),
            seed_match,
            coarse_rank: 1,
            maps: Vec::new(),
        };
        assert_eq!([result.judge(&mapped), result.judge(&unmapped)], expected);
    }
    Ok(())
}

#[test]
fn section_6_saves_dictionaries_that_it_and_sae_match_can_load() -> Result<()> {
    let directory = TestDirectory::new();
    let trained = run_quick_in(&directory, sec06_sae::run, &[LLAMA, LLAMA], &["--k", "4"])?.figures;
    // One model and one seed give one dictionary.
    assert!(trained["token_rotation_fine"] > 0.99 && trained["token_rotation_fine_null"] < 0.8);

    let [source, target, second_seed, out] =
        ["out/source", "out/target", "out/second_seed", "match"].map(|name| directory.path(name));
    let match_source_to = |other: &str| {
        run_command(&["sae-match", &source, other, "--out", &out, "--force"])?;
        anyhow::Ok(read_report(&out)?.figures["median_cosine"])
    };
    assert!(match_source_to(&target)? > 0.999);
    assert!((match_source_to(&second_seed)? - trained["ceiling"]).abs() < 1e-4);

    let run_with_saes =
        |paths: &[&str]| run_quick(sec06_sae::run, &[LLAMA, LLAMA], &["--saes", &paths.join(",")]);
    assert_eq!(run_with_saes(&[&source, &target, &second_seed])?, trained);
    assert_error_contains(run_with_saes(&[&source]), "--saes takes two or three paths, not 1");
    Ok(())
}

#[test]
fn section_7_measures_every_boundary() -> Result<()> {
    let directory = TestDirectory::new();
    // The pairs with a high rating differ by one letter.
    let pairs = ["harbour", "lantern", "meadow", "whisper", "granite", "orchard"]
        .map(|word| format!("{word}\t{word}s\t9\n{word}\tquickly\t1\n"));
    directory.write("ratings.txt", format!("word1\tword2\tSimLex999\n{}", pairs.concat()));
    let (ladder, ratings) = (format!("{LLAMA},{LLAMA}"), directory.path("ratings.txt"));
    let gemma = "crates/residual/tests/fixtures/gemma3";
    let flags = ["--ladder", &ladder, "--base", CHAT, "--gemma", gemma, "--simlex", &ratings];
    let figures = run_quick(sec07_bounds::run, &[GPT2, BERT], &flags)?;
    assert_eq!(figures["ladder_1_top1"], 1.0);
    assert!(figures["modality_top1_cross_language"] < 0.5);
    assert!(figures["simlex_1"] > 0.7);
    Ok(())
}

#[test]
fn ratings_with_one_row_per_word_are_joined_into_pairs() -> Result<()> {
    let directory = TestDirectory::new();
    let read_rows = |row_count: usize| {
        let rows = (0..row_count).map(|row| format!("word{row}\tHill-2015-999-{}\t5\n", row / 2));
        let table = format!("ENGLISH\tWORDPAIR\tSIMLEX999\n{}", String::from_iter(rows));
        read_ratings(&directory.write("ratings.tsv", table), &Columns::default())
    };
    assert_eq!(read_rows(25)?.len(), 12);
    assert_error_contains(read_rows(19), "has 9 complete word pairs");
    Ok(())
}

#[test]
fn the_symbol_audit_detects_one_shared_letter() {
    let [latin, mut greek] = [Language::Latin, Language::Greek]
        .map(|language| World::new(0).draw_sentences(language, 5, 0));
    assert!(find_shared_symbols(&latin, &greek).is_empty());
    greek[7].push('a');
    assert_eq!(find_shared_symbols(&latin, &greek), ['a']);
}

#[test]
fn section_7b_finds_one_world_in_two_languages_and_not_another_world() -> Result<()> {
    let figures = run_quick(sec07b_disjoint::run, &[], &["--width", "32"])?;
    let get_z = |key: &str| figures[&format!("{key}_anisotropy_null_z")];
    assert!(get_z("name_disjoint") > 4.0);
    assert!(get_z("name_other_world") < 3.0 && get_z("name_untrained") < 3.0);
    Ok(())
}

#[test]
fn a_disjoint_geometry_must_exceed_its_null_and_controls_in_both_seeds() -> Result<()> {
    let build_test = |rsa: f64| {
        let draws = Vec::from_iter((0..99).map(|draw| f64::from(draw) / 1000.0));
        let anisotropy = Outcome::new(rsa, draws)?;
        anyhow::Ok(RsaTest { rsa, shuffle: anisotropy.clone(), anisotropy })
    };
    for (fresh_seeds, untrained, other_world, expected) in [
        (0.3, 0.0, 0.0, DisjointVerdict::Shared),
        (0.05, 0.0, 0.0, DisjointVerdict::NotAboveControls),
        (0.3, 0.4, 0.0, DisjointVerdict::NotAboveControls),
        (0.3, 0.0, 0.4, DisjointVerdict::NotAboveControls),
    ] {
        let comparison = GeometryComparison {
            disjoint: build_test(0.5)?,
            fresh_seeds: build_test(fresh_seeds)?,
            latin_ceiling: build_test(0.8)?,
            greek_ceiling: build_test(0.8)?,
            untrained: build_test(untrained)?,
            other_world: build_test(other_world)?,
        };
        assert_eq!(comparison.judge(), expected);
    }
    Ok(())
}

#[test]
fn section_11_finds_the_geometry_that_a_model_shares_with_itself() -> Result<()> {
    let directory = TestDirectory::new();
    let figures = run_quick_in(&directory, sec11_seam::run, &[LLAMA, LLAMA], &[])?.figures;
    assert!(figures["rsa"] > 0.999 && figures["rsa_anisotropy_null"].abs() < 0.1);

    let (model, corpus) = (Model::load(LLAMA)?, Corpus::load_built_in(&[])?.take_first(120)?);
    let models = Sides { source: &model, target: &model };
    let results = sec11_seam::measure_seam(models, &corpus, 5, &build_quick_context(&directory))?;
    assert_eq!(results[0].judge_rsa(), AnisotropyVerdict::ExceedsNull);
    Ok(())
}

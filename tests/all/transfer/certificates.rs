//! Runs that port a probe for `--labels`.

use anyhow::Result;
use conceptology::pipeline::transfer::Gate;
use conceptology_geometry::Probe;
use conceptology_residual::Model;
use serde_json::json;

use super::{get_sentences, run_at_first_block, run_transfer, write_json_lines};
use crate::process::SavedReport;
use crate::{BERT, LLAMA, TestDirectory};

/// The label of a text is the parity of its index.
fn write_labels(directory: &TestDirectory, texts: &[String]) -> String {
    let records =
        texts.iter().enumerate().map(|(index, text)| json!({"text": text, "label": index % 2}));
    write_json_lines(directory, "labels.jsonl", records)
}

/// `edit(label, sentence)` for the sentences of `concepts`, with labels 0 and 1 in turn.
fn build_texts(
    concepts: std::ops::Range<usize>,
    edit: impl Fn(usize, &str) -> String,
) -> Vec<String> {
    get_sentences(concepts).iter().enumerate().map(|(index, text)| edit(index % 2, text)).collect()
}

/// Returns whether each gate is passed, once the report and the saved probe are found to agree.
fn read_gates(directory: &TestDirectory, report: &SavedReport) -> Result<[bool; 4]> {
    let gates = ["gate_1", "gate_2", "gate_3", "gate_4"].map(|name| report.figures[name] == 1.0);
    let is_certified = gates == [true; 4];
    let probe = Probe::load(directory.path("out/probe.safetensors"))?;
    assert_eq!(report.figures["certified"], f64::from(is_certified), "{gates:?}");
    assert_eq!(probe.provenance().get("certified"), Some(&*is_certified.to_string()));
    Ok(gates)
}

#[test]
fn a_planted_label_passes_the_performance_gate_and_an_arbitrary_one_is_not_certified() -> Result<()>
{
    let directory = TestDirectory::new();
    let run_with_labels = |texts: &[String]| -> Result<[bool; 4]> {
        let flags =
            ["--concepts=80", "--source-block=0", "--labels", &write_labels(&directory, texts)];
        let report = run_transfer(&directory, LLAMA, LLAMA, &flags)?;
        // A draw's AUROC may lie anywhere from 0 to 1, so the mean of 199 has an error of up to 0.035.
        assert!((report.figures["instrument_auroc_random_rotation_null"] - 0.5).abs() < 0.1);
        read_gates(&directory, &report)
    };
    let [performance, .., length] = run_with_labels(&get_sentences(0..80))?;
    assert_eq!((performance, length), (false, false));

    let plant_label = |label: usize, text: &str| match label {
        1 => format!("{text} {}", "7".repeat(40)),
        _ => text.into(),
    };
    assert!(run_with_labels(&build_texts(0..80, plant_label))?[0]);

    let model = Model::load(LLAMA)?;
    let probe = Probe::load(directory.path("out/probe.safetensors"))?;
    probe.provenance().check(&model.run().provenance().with_block(0))?;
    let activations = model.run().read(&build_texts(100..200, plant_label), &[0])?;
    let (rows, classes) =
        (activations.block(0)?, Vec::from_iter((0..100).map(|index| index % 2 == 1)));
    // Between a model and itself, the port must not change any score.
    let source_scores =
        Probe::load(directory.path("out/source-probe.safetensors"))?.scores(rows)?;
    for (ported, source) in probe.scores(rows)?.into_iter().zip(source_scores) {
        assert!((ported - source).abs() < 1e-9 * source.abs().max(1.0), "{ported} is not {source}");
    }
    // Random weights separate the classes only partly. On 100 unseen texts, an accuracy of 0.65 is
    // three standard errors above chance.
    let score = probe.evaluate(rows, &classes)?;
    assert!(score.auroc >= Gate::MIN_NATIVE_AUROC && score.accuracy > 0.65, "{score:?}");
    Ok(())
}

#[test]
fn a_label_that_length_explains_fails_the_length_gate() -> Result<()> {
    let directory = TestDirectory::new();
    let (sevens, eights) = ("7".repeat(20), "8".repeat(20));
    for (suffixes, expected) in [(["", &sevens], false), ([&eights, &sevens], true)] {
        let texts = build_texts(100..220, |label, text| {
            format!("{} {}", String::from_iter(text.chars().take(25)), suffixes[label])
        });
        let flags = ["--labels", &write_labels(&directory, &texts)];
        let report = run_at_first_block(&directory, LLAMA, LLAMA, &flags)?;
        let [performance, .., length] = read_gates(&directory, &report)?;
        assert_eq!((performance, length), (true, expected), "{:?}", report.verdict);
    }
    Ok(())
}

#[test]
fn a_saved_probe_keeps_its_threshold_on_texts_unlike_the_corpus() -> Result<()> {
    let directory = TestDirectory::new();
    let add_prefix = |label: usize, text: &str| {
        format!("{} {} {text}", "#".repeat(60), ["8", "7"][label].repeat(30))
    };
    let labels = write_labels(&directory, &build_texts(100..220, add_prefix));
    run_at_first_block(&directory, LLAMA, BERT, &["--labels", &labels])?;
    let texts = build_texts(300..400, add_prefix);
    for (model, file) in [(LLAMA, "out/source-probe.safetensors"), (BERT, "out/probe.safetensors")]
    {
        let activations = Model::load(model)?.run().read(&texts, &[0])?;
        let scores = Probe::load(directory.path(file))?.scores(activations.block(0)?)?;
        let positive_count = scores.iter().filter(|&&score| score > 0.0).count();
        // Three binomial standard deviations either side of half.
        assert!(
            (35..=65).contains(&positive_count),
            "{file}: {positive_count} of 100 balanced texts"
        );
    }
    Ok(())
}

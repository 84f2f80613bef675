//! Runs that port the built-in sentiment contrast.

use std::fs;
use std::path::Path;

use anyhow::Result;
use conceptology::pipeline::corpus::Corpus;
use conceptology_geometry::{Alignment, Translator};
use conceptology_residual::{Model, Pooling};
use conceptology_steering::SteeringVector;
use conceptology_store::Provenance;
use serde_json::Value;

use super::{has_verdict, run_transfer};
use crate::{BERT, GPT2, LLAMA, TestDirectory, assert_error_contains, draw_noise};

const DOCUMENTED_FIGURES: &str = "rsa rsa_length_null rsa_lexical top1 top1_lexical \
    rsa_cross_language rsa_cross_language_lexical top1_cross_language top1_cross_language_lexical \
    instance_top1 probe_native probe_ported probe_null steer_native steer_ported steer_null_z";

#[test]
fn models_with_random_weights_get_no_positive_verdict() -> Result<()> {
    let directory = TestDirectory::new();
    for seed in ["0", "1", "2"] {
        let report = run_transfer(&directory, LLAMA, GPT2, &["--concepts=200", "--seed", seed])?;
        assert!(report.verdict[0].starts_with("This run does not show shared meaning"));
        assert!(!has_verdict(&report, "carries across") && !has_verdict(&report, "carry across"));
        for name in DOCUMENTED_FIGURES.split_whitespace() {
            assert!(report.figures.contains_key(name), "{name}");
        }
    }
    assert!(fs::read_to_string(directory.path("out/report.html"))?.matches("<svg").count() >= 8);

    // The saved translator takes raw activations.
    let translator = Translator::load(directory.path("out/translator.safetensors"))?;
    let block: usize = translator.provenance().get("source.block").unwrap().parse()?;
    let activations = Model::load(LLAMA)?.run().read(&["The sea is calm."], &[block])?;
    let mapped = translator.in_language("eng")?.map_points(activations.block(block)?)?;
    assert_eq!(mapped.shape(), (1, 24));

    // The saved vector steers the target.
    let vector = SteeringVector::load(directory.path("out/vector.safetensors"))?;
    let models = ["model", "source.model"].map(|key| vector.provenance().get(key));
    assert_eq!(models, [Some(GPT2), Some(LLAMA)]);
    let target = Model::load(GPT2)?;
    let injection = vector.injection(0.3, target.burn_device())?;
    let steered = target.run().hook(vector.block().unwrap(), |stream| injection.apply(stream));
    assert_ne!(
        steered.next_token_logits(&["It was"])?,
        target.run().next_token_logits(&["It was"])?
    );
    Ok(())
}

#[test]
fn the_paper_protocol_is_length_confounded_and_a_second_run_reads_the_cache() -> Result<()> {
    let directory = TestDirectory::new();
    let run = || run_transfer(&directory, LLAMA, GPT2, &["--concepts=120", "--protocol=paper"]);
    let list_modification_times = || -> Result<Vec<_>> {
        let entries = fs::read_dir(directory.path("cache"))?;
        entries.map(|entry| Ok(entry?.metadata()?.modified()?)).collect()
    };
    let (first, times) = (run()?, list_modification_times()?);
    let expected = "These figures measure text length, not meaning.";
    assert!(first.verdict[1].starts_with(expected), "{:?}", first.verdict);
    assert!(first.figures["source_length_correlation"] > 0.99 && !times.is_empty());
    assert_eq!((run()?.figures, list_modification_times()?), (first.figures, times));
    Ok(())
}

#[test]
fn held_out_sentences_change_neither_the_blocks_nor_the_translator() -> Result<()> {
    let directory = TestDirectory::new();
    let corpus = Corpus::load_built_in(&["eng".into(), "deu".into()])?.take_first(60)?;
    let held_out = corpus.split_concepts(0)?.held_out;
    let fit_translator = |held_out_suffix: &str| -> Result<Translator> {
        let lines = (0..60).map(|concept| {
            let suffix = if held_out.contains(&concept) { held_out_suffix } else { "" };
            let texts = corpus.get_texts(&[concept]);
            format!("{}{suffix}\t{}{suffix}\n", texts[0], texts[1])
        });
        directory.write("<b>.tsv", format!("<script>\tdeu\n{}", String::from_iter(lines)));
        run_transfer(&directory, LLAMA, GPT2, &["--corpus", &directory.path("<b>.tsv")])?;
        Ok(Translator::load(directory.path("out/translator.safetensors"))?)
    };
    let (original, changed) = (fit_translator("")?, fit_translator(" and so on, and so forth")?);
    assert_eq!(original.provenance(), changed.provenance());
    let map_noise = |translator: &Translator| {
        translator.in_language("deu")?.map_points(draw_noise(5, 32, 0).as_ref())
    };
    // The longer texts change the batches, and so the rounding of f32 activations.
    assert!((map_noise(&original)? - map_noise(&changed)?).norm_max() < 1e-3);

    let page = fs::read_to_string(directory.path("out/report.html"))?;
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<b>"));
    Ok(())
}

#[test]
fn bad_input_is_refused_before_a_model_runs() {
    let directory = TestDirectory::new();
    let rows = (0..50).map(|row| format!("{},f{row}\n", "é".repeat(1 + 10 * row)));
    directory.write("long.csv", format!("eng,fra\n{}", String::from_iter(rows)));
    for (flags, expected) in [
        (["--target-block", "3"], "block 3 is out of range"),
        (["--corpus", &directory.path("long.csv")], "but the context of"),
        (["--alpha", "NaN"], "--alpha must be above 0"),
        (["--fit", "affine"], "centroid-rotation, centroid-ridge, token-rotation, token-ridge"),
        (["--vector", &directory.path("absent.gguf")], "absent.gguf"),
    ] {
        assert_error_contains(run_transfer(&directory, LLAMA, GPT2, &flags), expected);
    }
    assert!(!directory.root().join("out").exists());

    directory.write("out", "a file");
    assert_error_contains(run_transfer(&directory, LLAMA, GPT2, &[]), "cannot write in");
    assert_eq!(directory.root().join("cache").read_dir().unwrap().count(), 0);

    let blocked = TestDirectory::new();
    blocked.write("cache", "a file");
    assert_error_contains(run_transfer(&blocked, LLAMA, GPT2, &[]), "the cache");
}

#[test]
fn an_encoder_target_is_not_steered() -> Result<()> {
    let directory = TestDirectory::new();
    let report = run_transfer(&directory, LLAMA, BERT, &["--concepts=80"])?;
    assert!(has_verdict(&report, "steering was skipped"));
    assert!(!directory.root().join("out/vector.safetensors").exists());
    Ok(())
}

#[test]
fn drift_is_zero_for_one_model_and_positive_for_a_fine_tune() -> Result<()> {
    let directory = TestDirectory::new();
    let figures = run_transfer(&directory, LLAMA, LLAMA, &["--concepts=80"])?.figures;
    assert!(figures["drift_block_2"].abs() < 1e-9 && figures["closeness_identity"] > 0.999_999);

    let adapter = Path::new("crates/residual/tests/fixtures/llama-sharded-lora");
    let mut config: Value =
        serde_json::from_slice(&fs::read(adapter.join("adapter_config.json"))?)?;
    config["base_model_name_or_path"] = LLAMA.into();
    directory.write("tuned/adapter_config.json", config.to_string());
    let weights = fs::read(adapter.join("adapter_model.safetensors"))?;
    directory.write("tuned/adapter_model.safetensors", weights);
    let figures =
        run_transfer(&directory, LLAMA, &directory.path("tuned"), &["--concepts=80"])?.figures;
    assert!(figures["drift_block_2"] > 1e-4 && figures["closeness_identity"] < 0.9999);
    Ok(())
}

/// The effect of the model's own sentiment vector, computed without the pipeline.
fn compute_native_effect(model: &Model, block: usize) -> Result<f64> {
    let sentiment: Value =
        serde_json::from_str(include_str!("../../../examples/data/sentiment.json"))?;
    let get_strings = |key: &str| serde_json::from_value::<Vec<String>>(sentiment[key].clone());
    let read_side = |key: &str| {
        let texts =
            sentiment["pairs"].as_array().unwrap().iter().map(|pair| pair[key].as_str().unwrap());
        model.run().read(&Vec::from_iter(texts), &[block])
    };
    let (positive, negative) = (read_side("positive")?, read_side("negative")?);
    let vector = SteeringVector::from_contrast(positive.block(block)?, negative.block(block)?)?;
    let prompts = get_strings("held_out_prompts")?;
    let compute_log_odds = |alpha| -> Result<f64> {
        let injection = vector.injection(alpha, model.burn_device())?;
        let run = model.run().hook(block, |stream| injection.apply(stream));
        let sum_log_probabilities = |key: &str| -> Result<f64> {
            let words = Vec::from_iter(get_strings(key)?.iter().map(|word| format!(" {word}")));
            let items = Vec::from_iter(prompts.iter().map(|prompt| (prompt, words.clone())));
            let scores = run.score(&items)?;
            let totals = scores.iter().map(|scores| scores.iter().map(|score| score.total().exp()));
            Ok(totals.map(|probabilities| probabilities.sum::<f64>().ln()).sum())
        };
        let sum =
            sum_log_probabilities("positive_words")? - sum_log_probabilities("negative_words")?;
        Ok(sum / prompts.len() as f64)
    };
    Ok(compute_log_odds(0.3)? - compute_log_odds(-0.3)?)
}

#[test]
fn a_port_to_the_same_model_has_the_native_effect_on_every_backend() -> Result<()> {
    let expected = compute_native_effect(&Model::load(LLAMA)?, 1)?;
    // The effect is a small difference of four log-probabilities, and bf16 keeps only 8 bits of each.
    let backends = [("cpu", "f32", 1e-3), ("libtorch", "f32", 1e-3), ("libtorch", "bf16", 0.2)];
    let (directory, backend_count) =
        (TestDirectory::new(), if cfg!(feature = "libtorch") { 3 } else { 1 });
    for &(device, dtype, tolerance) in &backends[..backend_count] {
        let settings = ["--source-block=1", "--target-block=1", "--concepts=80"];
        let flags = [&settings[..], &["--device", device, "--dtype", dtype]].concat();
        let figures = run_transfer(&directory, LLAMA, LLAMA, &flags)?.figures;
        for name in ["steer_native", "steer_ported"] {
            let effect = figures[name];
            assert!(
                (effect / expected - 1.0).abs() < tolerance,
                "{name} on {device} is {effect}; expected {expected}"
            );
        }
        assert!(
            figures["steer_cosine"] > 0.999 && figures["top1"] == 1.0 && figures["rsa"] > 0.999
        );
    }
    Ok(())
}

#[test]
fn provenance_that_is_absent_or_different_does_not_pass() -> Result<()> {
    let (llama, gpt2) = (Model::load(LLAMA)?, Model::load(GPT2)?);
    let [source, target] = [&llama, &gpt2].map(|model| model.run().provenance().with_block(1));
    let last_token = llama.run().pooling(Pooling::Last).provenance();
    assert_error_contains(source.check(&last_token).map_err(Into::into), "pooling mean, not last");
    for name in ["block", "protocol", "pooling"] {
        let error = source.clone().without(name).check(&source).unwrap_err();
        assert!(error.to_string().contains(&format!("does not record the {name}")));
    }

    let translator =
        Alignment::default().fit(draw_noise(20, 4, 0).as_ref(), draw_noise(20, 4, 1).as_ref())?;
    assert!(translator.check_sides(&source, &target).is_err());
    let translator = translator.with_provenance(
        Provenance::new().with_nested("source", &source).with_nested("target", &target),
    );
    translator.check_sides(&source, &target)?;
    translator.reverse().check_sides(&target, &source)?;
    assert!(translator.reverse().check_sides(&source, &target).is_err());
    Ok(())
}

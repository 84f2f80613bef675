//! `conceptology sae-match`, from its flags to its report.

use anyhow::Result;
use conceptology_geometry::Translator;
use conceptology_store::Provenance;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use crate::process::{SavedReport, read_report, run_command};
use crate::{TestDirectory, assert_error_contains, draw_noise};

fn run_sae_match(flags: &[&str]) -> Result<SavedReport> {
    let output_directory = TestDirectory::new();
    let out = output_directory.path("out");
    run_command(&[&["sae-match", "--out", &out], flags].concat())?;
    read_report(out)
}

/// Writes an SAELens directory with 40 random features of width 8, and returns its path.
fn write_sae(directory: &TestDirectory, name: &str, seed: u64, settings: Value) -> Result<String> {
    let mut config = json!({"architecture": "standard", "d_in": 8, "d_sae": 40});
    config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    directory.write(&format!("{name}/cfg.json"), config.to_string());
    let shapes =
        [("W_enc", vec![8, 40]), ("W_dec", vec![40, 8]), ("b_enc", vec![40]), ("b_dec", vec![8])];
    let values = draw_noise(320, 1, seed);
    let bytes = Vec::from_iter(values.col(0).iter().flat_map(|value| value.to_le_bytes()));
    let views = shapes.map(|(name, shape)| {
        let data = &bytes[..8 * shape.iter().product::<usize>()];
        (name, TensorView::new(Dtype::F64, shape, data).unwrap())
    });
    directory
        .write(&format!("{name}/sae_weights.safetensors"), safetensors::serialize(views, None)?);
    Ok(directory.path(name))
}

#[test]
fn only_shared_features_have_a_small_p_value() -> Result<()> {
    let directory = TestDirectory::new();
    let original = write_sae(&directory, "original", 0, json!({}))?;
    let unrelated = write_sae(&directory, "unrelated", 1, json!({}))?;
    let scaling = json!({"normalize_activations": "expected_average_only_in"});
    let scaled = write_sae(&directory, "scaled", 0, scaling)?;
    let report = run_sae_match(&[&original, &scaled])?;
    assert_eq!(report.figures["median_cosine_p"], 0.005);
    assert_eq!(report.setup["A"], format!("{original} (40 features of width 8)"));
    assert!(run_sae_match(&[&original, &unrelated])?.figures["median_cosine_p"] > 0.05);
    Ok(())
}

#[test]
fn a_translator_must_record_the_models_and_blocks_of_the_saes() -> Result<()> {
    let directory = TestDirectory::new();
    let write_hooked_sae = |name, seed, model: &str, hook: &str| {
        write_sae(&directory, name, seed, json!({"model_name": model, "hook_name": hook}))
    };
    let gpt2 = write_hooked_sae("gpt2", 0, "gpt2-small", "blocks.2.hook_resid_pre")?;
    let pythia = write_hooked_sae("pythia", 1, "pythia-160m", "blocks.1.hook_resid_post")?;
    let mlp = write_hooked_sae("mlp", 0, "gpt2", "blocks.1.hook_mlp_out")?;
    let unhooked = write_sae(&directory, "unhooked", 0, json!({}))?;

    let (path, identity) = (directory.path("translator.safetensors"), Translator::identity(8)?);
    let match_through = |a: &str, b: &str| run_sae_match(&[a, b, "--translator", &path]);
    identity.save(&path)?;
    assert_error_contains(
        match_through(&gpt2, &pythia),
        "the translator does not record its model",
    );
    run_sae_match(&[&gpt2, &pythia, "--translator", &path, "--ignore-provenance"])?;

    let [source, target] = ["openai-community/gpt2", "EleutherAI/pythia-160m"]
        .map(|name| Provenance::new().with("model", name).with("block", 1));
    let provenance =
        Provenance::new().with_nested("source", &source).with_nested("target", &target);
    identity.with_provenance(provenance).save(&path)?;
    match_through(&gpt2, &pythia)?;
    assert_error_contains(match_through(&pythia, &gpt2), "made for model gpt2, not pythia-160m");
    assert_error_contains(match_through(&mlp, &pythia), "not a block's output");
    assert_error_contains(match_through(&unhooked, &pythia), "does not record its hook");
    Ok(())
}

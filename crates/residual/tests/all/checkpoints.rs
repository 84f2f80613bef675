//! Config variants, ways to store tied weights, custom code, and files that change during a run.
//! The expected values are from `tests/oracles/make_checkpoint_fixtures.py`.

use std::fs::File;

use conceptology_residual::{Encoded, Loader, Protocol, Result};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::{Copy, assert_names, devices, error, expected, fixture};

pub const TIED: &str = "checkpoints/tied";
pub const UNTIED: &str = "checkpoints/untied";

impl Copy {
    pub fn get_path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn with_json(self, file: &str, contents: &Value) -> Self {
        std::fs::write(self.0.path().join(file), contents.to_string()).unwrap();
        self
    }

    /// Adds the files of the fixture `name`.
    pub fn with_files_of(self, name: &str) -> Self {
        for file in fixture(name).read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), self.0.path().join(file.file_name())).unwrap();
        }
        self
    }

    /// Removes the tensors for which `rename` returns `None`.
    pub fn rename_tensors(self, file: &str, rename: impl Fn(&str) -> Option<String>) -> Self {
        self.edit(file, |bytes| {
            let tensors = SafeTensors::deserialize(bytes).unwrap().tensors();
            let renamed =
                tensors.into_iter().filter_map(|(name, view)| Some((rename(&name)?, view)));
            *bytes = safetensors::serialize(renamed, None).unwrap();
        })
    }
}

pub fn read_cases() -> Value {
    crate::json(fixture("checkpoints/expected.json"))
}

/// Compares every block and the logits with those of `case`, with both kinds of kernels.
#[track_caller]
pub fn assert_matches_oracle(loader: &Loader, directory: &str, case: &str) {
    let input = [Encoded::new(serde_json::from_value(read_cases()["ids"].take()).unwrap())];
    let mut outputs = expected("checkpoints");
    let expected_blocks = outputs.take(&format!("{case}.blocks")).unwrap();
    let expected_logits = outputs.take(&format!("{case}.logits")).ok();
    for (device, gpu_operations) in devices().into_iter().flat_map(|d| [(d, false), (d, true)]) {
        let loader = loader.clone().device(device).gpu_operations(gpu_operations);
        let model = loader.load(directory).unwrap_or_else(|error| panic!("{case}: {error}"));
        let run = model.run().protocol(Protocol::Paper);
        let blocks = Vec::from_iter(0..expected_blocks.nrows());
        let activations = run.read(&input, &blocks).unwrap();
        for block in blocks {
            let relative_error =
                error(activations.block(block).unwrap(), expected_blocks.subrows(block, 1));
            assert!(relative_error < 1e-4, "{case} has error {relative_error} at block {block}");
        }
        if let Some(logits) = &expected_logits {
            let relative_error =
                error(run.next_token_logits(&input).unwrap().as_ref(), logits.as_ref());
            assert!(relative_error < 1e-4, "{case} has error {relative_error} in the logits");
        }
    }
}

#[test]
fn config_variants_match_transformers() {
    for (case, variant) in read_cases()["config_variants"].as_object().unwrap() {
        let mut copy = Copy::of(variant[0].as_str().unwrap());
        for (setting, value) in variant[1].as_object().unwrap() {
            copy = copy.set(setting, value.clone());
        }
        assert_matches_oracle(&Loader::new(), copy.get_path(), case);
    }
}

#[test]
fn tied_weights_stored_only_as_the_head_match_transformers() -> Result<()> {
    let store_as_head = |name: &str, embeddings: &'static str, head: &'static str| {
        Copy::of(name).rename_tensors("model.safetensors", move |name| {
            Some(if name.ends_with(embeddings) { head } else { name }.into())
        })
    };
    let copy = store_as_head(TIED, "embed_tokens.weight", "lm_head.weight");
    assert_matches_oracle(&Loader::new(), copy.get_path(), "head-only");
    let adapter = fixture("checkpoints/adapted-embeddings");
    let loader = Loader::new().base(copy.get_path());
    assert_matches_oracle(&loader, adapter.to_str().unwrap(), "adapted-embeddings");
    assert_names(copy.set("tie_word_embeddings", false).load().err(), "embed_tokens.weight");

    for (name, embeddings, head) in [
        ("gpt2", "wte.weight", "lm_head.weight"),
        ("gemma3", "embed_tokens.weight", "language_model.lm_head.weight"),
    ] {
        let copy = store_as_head(name, embeddings, head);
        let logits = copy.load()?.run().next_token_logits(&crate::texts())?;
        assert!(error(logits.as_ref(), expected(name).take("default.logits")?.as_ref()) < 1e-4);
    }
    Ok(())
}

#[test]
fn a_tied_config_with_two_different_tables_keeps_both() {
    let copy = Copy::of(UNTIED).set("tie_word_embeddings", true);
    assert_matches_oracle(&Loader::new(), copy.get_path(), "tied-config-two-tables");
}

#[test]
fn custom_model_code_is_refused() {
    for (name, loader, class) in [
        ("qwen2", "AutoModel", "modeling_qwen.Qwen2Model"),
        ("llama", "AutoModelForCausalLM", "owner/name--modeling_llama.LlamaForCausalLM"),
        ("llama", "AutoModelForCausalLM", "modeling_phi3.Phi3ForCausalLM"),
        ("phi3", "AutoModelForCausalLM", "modeling_custom.Phi3ForCausalLM"),
        ("bert", "AutoConfig", "configuration_bert.CustomConfig"),
    ] {
        let copy = Copy::of(name).set("auto_map", json!({ loader: class }));
        assert_names(copy.load().err(), &format!("auto_map.{loader} to the custom code {class:?}"));
    }
    let classifier = json!({"AutoModelForSequenceClassification": "modeling.RewardModel"});
    let copy = Copy::of("llama").set("auto_map", classifier);
    assert!(copy.load().is_ok());
    assert_names(copy.set("architectures", ["RewardModel"]).load().err(), "RewardModel");
}

#[test]
fn the_official_phi3_auto_map_runs_as_the_stock_class() -> Result<()> {
    let auto_map = json!({
        "AutoConfig": "configuration_phi3.Phi3Config",
        "AutoModelForCausalLM": "microsoft/Phi-3-mini-4k-instruct--modeling_phi3.Phi3ForCausalLM",
        "AutoTokenizer": "Xenova/gpt-4o",
    });
    let copy = Copy::of("phi3").set("auto_map", auto_map);
    let logits = copy.load()?.run().next_token_logits(&crate::texts())?;
    assert!(error(logits.as_ref(), expected("phi3").take("default.logits")?.as_ref()) < 1e-4);
    Ok(())
}

#[test]
fn settings_that_transformers_reads_differently_are_refused() {
    for (name, setting, value) in [
        ("llama", "transformers_weights", json!("other.safetensors")),
        ("llama", "configuration_files", json!(["config.4.0.0.json"])),
        ("gemma2", "partial_rotary_factor", json!(0.5)),
        ("gpt_neox", "head_dim", json!(4)),
    ] {
        assert_names(Copy::of(name).set(setting, value).load().err(), &format!("sets {setting}"));
    }
}

#[test]
fn a_file_that_changes_after_loading_is_detected_and_never_fingerprinted() -> Result<()> {
    for file in [
        "model.safetensors",
        "config.json",
        "generation_config.json",
        "adapter_config.json",
        "adapter_model.safetensors",
    ] {
        let copy = Copy::of(TIED)
            .with_files_of("checkpoints/saved-head")
            .with_json("generation_config.json", &json!({}));
        let (model, fingerprinted_model) = (copy.load()?, copy.load()?);
        fingerprinted_model.fingerprint()?;
        model.check_files_unchanged()?;

        // The size and the modification time stay the same.
        let path = copy.0.path().join(file);
        let modified = path.metadata().unwrap().modified().unwrap();
        // A file system's clock can be as coarse as 10 ms.
        std::thread::sleep(std::time::Duration::from_millis(20));
        let _copy = copy.edit(file, |bytes| *bytes.last_mut().unwrap() ^= 1);
        if cfg!(unix) {
            File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
        }
        let expected = format!("{file}: the file was modified or replaced");
        assert_names(model.check_files_unchanged().err(), &expected);
        assert_names(model.fingerprint().err(), &expected);
        assert_names(fingerprinted_model.fingerprint().err(), &expected);
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn weights_replaced_by_a_rename_do_not_enter_the_cache() -> Result<()> {
    let (copy, cache_directory) = (Copy::of(TIED), tempfile::tempdir().unwrap());
    let model = copy.load()?;
    let replacement = copy.0.path().join("replacement");
    std::fs::copy(fixture(UNTIED).join("model.safetensors"), &replacement).unwrap();
    std::fs::rename(replacement, copy.0.path().join("model.safetensors")).unwrap();
    let result = model.run().cache(cache_directory.path()).read(&["w3 w4"], &[1]);
    assert_names(result.err(), "model.safetensors: the file was modified or replaced");
    Ok(())
}

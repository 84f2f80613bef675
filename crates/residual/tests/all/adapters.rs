//! LoRA adapters against peft.

use conceptology_residual::{Loader, Result};
use serde_json::{Value, json};

use crate::checkpoints::{TIED, UNTIED, assert_matches_oracle, read_cases};
use crate::{Copy, assert_names, cpu, each, error, expected, fixture, texts};

const WEIGHT_FILE: &str = "adapter_model.safetensors";

fn copy_adapter(case: &str) -> Copy {
    Copy::of(&format!("checkpoints/{case}"))
}

fn change_setting(copy: Copy, setting: &str, value: Value) -> Copy {
    copy.edit_json("adapter_config.json", |config| config[setting] = value)
}

fn remove_tensors(copy: Copy, substring: &str) -> Copy {
    copy.rename_tensors(WEIGHT_FILE, |name| (!name.contains(substring)).then(|| name.into()))
}

#[test]
fn merged_adapters_match_peft() -> Result<()> {
    for (name, model) in each(&["llama-sharded-lora", "gpt2-lora", "gpt_neox-lora"]) {
        let (found, expected_logits) =
            (model.run().next_token_logits(&texts())?, expected(name).take("logits")?);
        assert!(error(found.as_ref(), expected_logits.as_ref()) < 1e-4, "{model}");
        let base_logits = cpu(name.trim_end_matches("-lora")).run().next_token_logits(&texts())?;
        assert!(error(base_logits.as_ref(), expected_logits.as_ref()) > 0.1);
    }
    Ok(())
}

#[test]
fn an_adapter_has_separate_cache_entries() -> Result<()> {
    let cache_directory = tempfile::tempdir().unwrap();
    let read_cached = |name| cpu(name).run().cache(cache_directory.path()).read(&["the sea"], &[1]);
    assert_ne!(read_cached("gpt2")?.block(1)?, read_cached("gpt2-lora")?.block(1)?);
    Ok(())
}

#[test]
fn adapters_that_cannot_be_merged_are_refused() {
    let copy_with = |setting, value| change_setting(Copy::of("gpt2-lora"), setting, value);
    for (copy, expected) in [
        (copy_with("use_dora", json!(true)), "adapter_config.json sets use_dora"),
        (copy_with("peft_type", json!("IA3")), "sets peft_type"),
        (copy_with("init_lora_weights", json!("pissa")), "sets init_lora_weights"),
        (copy_with("base_model_name_or_path", json!("./nowhere")), "\"./nowhere\" was not found"),
        (
            Copy::of("gpt2-lora").without("adapter_model.safetensors"),
            "has no adapter_model.safetensors",
        ),
    ] {
        assert_names(copy.load().err(), expected);
    }
    let load_with_base = |base: &str, adapter| {
        Loader::new().base(format!("tests/fixtures/{base}")).load(adapter).err()
    };
    assert_names(load_with_base("llama", "tests/fixtures/gpt2-lora"), "which the base model lacks");
    assert_names(
        load_with_base("qwen2", "tests/fixtures/llama-sharded-lora"),
        "adapter_model.safetensors",
    );
}

#[test]
fn saved_and_adapted_tables_dora_and_patterns_match_peft() {
    for case in read_cases()["adapters"].as_array().unwrap() {
        let case = case.as_str().unwrap();
        let directory = fixture("checkpoints").join(case);
        assert_matches_oracle(&Loader::new(), directory.to_str().unwrap(), case);
    }
}

#[test]
fn conv1d_layers_are_transposed_regardless_of_fan_in_fan_out() {
    let copy = change_setting(copy_adapter("dora-gpt2"), "fan_in_fan_out", json!(false));
    assert_matches_oracle(&Loader::new().block_by_block(true), copy.get_path(), "dora-gpt2");
}

#[test]
fn text_only_and_multimodal_names_are_interchangeable() {
    let to_text_only = |name: &str| {
        let name = name.replace("language_model.model.", "model.").replace(".language_model.", ".");
        (!name.contains("vision_tower") && !name.contains("visual")).then_some(name)
    };
    for family in ["qwen3_5", "gemma3"] {
        let case = format!("multimodal-{family}");
        let text_only_base = Copy::of(family)
            .rename_tensors("model.safetensors", to_text_only)
            .edit_json("config.json", |config| *config = config["text_config"].take());
        let loader = Loader::new().base(text_only_base.get_path());
        assert_matches_oracle(&loader, copy_adapter(&case).get_path(), &case);

        let text_only_adapter = copy_adapter(&case).rename_tensors(WEIGHT_FILE, to_text_only);
        assert_matches_oracle(&Loader::new(), text_only_adapter.get_path(), &case);
    }
}

#[test]
fn an_adapter_applies_to_the_full_weights_in_its_own_directory() {
    let copy = Copy::of(UNTIED).with_files_of("checkpoints/patterns");
    assert_matches_oracle(&Loader::new(), copy.get_path(), "model-and-adapter");
    let loader = Loader::new().base(fixture(TIED).to_str().unwrap());
    assert_matches_oracle(&loader, copy.get_path(), "patterns");

    let config_only = copy.without("model.safetensors");
    assert_matches_oracle(&Loader::new(), config_only.get_path(), "patterns");
    let pytorch_weights = config_only.with_json("pytorch_model.bin", &json!(null));
    assert_names(pytorch_weights.load().err(), "has no model.safetensors");
}

#[test]
fn unknown_settings_are_refused_unless_they_are_off() {
    let copy_with = |setting, value| change_setting(copy_adapter("adapted-head"), setting, value);
    for (setting, value) in [
        ("use_future_variant", json!(true)),
        ("kasa_config", json!({})),
        ("use_bdlora", json!({"nblocks": 2})),
        ("lora_bias", json!(true)),
        ("trainable_token_indices", json!([1])),
        ("layer_replication", json!([[0, 2], [1, 2]])),
        ("auto_mapping", json!({"parent_library": "llm2vec.models"})),
    ] {
        assert_names(copy_with(setting, value).load().err(), &format!("sets {setting}"));
    }
    for (setting, value) in [("use_future_variant", json!(false)), ("lora_dropout", json!(0.5))] {
        assert_matches_oracle(&Loader::new(), copy_with(setting, value).get_path(), "adapted-head");
    }
}

#[test]
fn a_config_that_contradicts_the_tensors_is_refused() {
    let copy_with = |case, setting, value| change_setting(copy_adapter(case), setting, value);
    let copy_without = |case, substring| remove_tensors(copy_adapter(case), substring);
    for (copy, expected) in [
        (copy_with("dora", "use_dora", json!(false)), "does not set use_dora"),
        (copy_with("patterns", "rank_pattern", json!({})), "have rank 1, but r and rank_pattern"),
        (
            copy_with("patterns", "alpha_pattern", json!({"(": 1})),
            "alpha_pattern has an invalid regular",
        ),
        (
            copy_with("layers", "layers_to_transform", json!([0])),
            "layers.1.self_attn.q_proj, which",
        ),
        (copy_with("adapted-head", "exclude_modules", json!(["lm_head"])), "factors for lm_head"),
        (
            copy_with("adapted-both", "ensure_weight_tying", json!(true)),
            "not have the same factors",
        ),
        (copy_without("saved-both", "lm_head"), "names lm_head, but the file has no tensor"),
        (
            copy_without("dora", "k_proj.lora_B"),
            "no lora_B tensor for model.layers.0.self_attn.k_proj",
        ),
        (copy_without("dora", "base_model"), "the file has no tensors"),
        (
            change_setting(
                copy_without("resized-untied", "lm_head"),
                "modules_to_save",
                json!(null),
            ),
            "resizes the vocabulary must save both",
        ),
    ] {
        assert_names(copy.load().err(), expected);
    }
}

#[test]
fn the_weights_id_covers_the_scales_except_for_plain_lora() -> Result<()> {
    let get_id = |copy: Copy| -> Result<String> {
        Ok(copy.load()?.provenance().get("weights").unwrap().into())
    };
    let change_alpha = |copy| change_setting(copy, "lora_alpha", json!(64));
    assert_ne!(get_id(copy_adapter("dora"))?, get_id(change_alpha(copy_adapter("dora")))?);
    let other_pattern = change_setting(copy_adapter("patterns"), "alpha_pattern", json!({"a": 1}));
    assert_ne!(get_id(copy_adapter("patterns"))?, get_id(other_pattern)?);
    // Saved vectors record these ids.
    assert_eq!(get_id(Copy::of("gpt2"))?, "9b74072307c2cb4f");
    assert_eq!(get_id(Copy::of("gpt2-lora"))?, "20b212ccb71bc341");

    let (plain, rescaled) = (Copy::of("gpt2-lora"), change_alpha(Copy::of("gpt2-lora")));
    assert_ne!(plain.load()?.fingerprint()?, rescaled.load()?.fingerprint()?);
    Ok(())
}

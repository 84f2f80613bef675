//! Defaults, nulls and errors in `config.json`, and the names of plain choices.

use conceptology_residual::faer::Mat;
use conceptology_residual::{Dtype, Pooling, Protocol, Result};
use serde_json::json;

use crate::{Copy, assert_names};

fn compute_logits(checkpoint: Copy) -> Result<Mat<f64>> {
    checkpoint.load()?.run().next_token_logits(&["The sea is calm, and the sky is clear today."])
}

fn remove_setting(checkpoint: Copy, setting: &str) -> Copy {
    checkpoint.edit_json("config.json", |config| {
        config.as_object_mut().unwrap().remove(setting).unwrap();
    })
}

#[test]
fn an_absent_setting_takes_the_default_and_a_null_one_does_not() -> Result<()> {
    const SETTING: &str = "use_parallel_residual";
    let compute_with = |value| compute_logits(Copy::of("gpt_neox").set(SETTING, value));
    let (parallel, sequential) = (compute_with(json!(true))?, compute_with(json!(false))?);
    assert_ne!(parallel, sequential);
    assert_eq!(compute_logits(remove_setting(Copy::of("gpt_neox"), SETTING))?, parallel);
    assert_eq!(compute_with(json!(null))?, sequential);
    Ok(())
}

#[test]
fn unused_settings_and_aliases_leave_the_logits_unchanged() -> Result<()> {
    for (family, setting, value) in [
        ("llama", "sliding_window", json!(-1)),
        ("llama", "layer_types", json!("unused")),
        ("llama", "hidden_act", json!("swish")),
        ("qwen3", "sliding_window", json!(0)),
        ("qwen3_moe", "num_experts", json!(4)),
        ("gemma2", "hidden_act", json!("mish")),
    ] {
        let found = compute_logits(Copy::of(family).set(setting, value))?;
        assert_eq!(found, compute_logits(Copy::of(family))?, "{setting} in {family}");
    }
    Ok(())
}

#[test]
fn an_invalid_setting_is_named_with_its_file() {
    let short_factor = json!({"rope_type": "longrope", "short_factor": [1, "2", 3, 4]});
    let nested = Copy::of("gemma3")
        .edit_json("config.json", |config| config["text_config"]["head_dim"] = json!(0));
    for (checkpoint, expected) in [
        (
            remove_setting(Copy::of("llama"), "hidden_size"),
            "is invalid: missing field `hidden_size`",
        ),
        (remove_setting(Copy::of("llama"), "model_type"), "is invalid: model_type is missing"),
        (Copy::of("bert").set("vocab_size", json!(null)), "is invalid: vocab_size: invalid type"),
        (Copy::of("llama").set("rms_norm_eps", 0), "is invalid: rms_norm_eps: 0 is not above 0"),
        (nested, "is invalid: head_dim: 0 is outside 1 to"),
        (
            Copy::of("phi3").set("rope_parameters", short_factor),
            "is invalid: short_factor[1]: invalid type",
        ),
        (Copy::of("gemma2").set("hidden_activation", "mish"), "sets hidden_activation to \"mish\""),
        (
            Copy::of("qwen2").set("layer_types", ["full_attention", "chunked_attention"]),
            "sets layer_types[1] to \"chunked_attention\"",
        ),
    ] {
        assert_names(checkpoint.load().err(), &format!("config.json {expected}"));
    }
}

#[test]
fn a_choice_parses_from_its_name_and_an_error_lists_all_names() -> Result<()> {
    for name in ["default", "paper"] {
        assert_eq!(name.parse::<Protocol>()?.to_string(), name);
    }
    for name in ["mean", "last"] {
        assert_eq!(name.parse::<Pooling>()?.to_string(), name);
    }
    for name in ["f32", "bf16"] {
        assert_eq!(name.parse::<Dtype>()?.to_string(), name);
    }
    assert_names(
        "Paper".parse::<Protocol>().err(),
        "protocol \"Paper\"; expected default or paper",
    );
    assert_names("max".parse::<Pooling>().err(), "pooling \"max\"; expected mean or last");
    Ok(())
}

//! Every refusal is one line that names the cause.

use conceptology_residual::burn::tensor::Tensor;
use conceptology_residual::{Device, Dtype, Encoded, Generation, Loader, Model, Site};
use serde_json::json;

use crate::{Copy, assert_names, cpu, load};

#[test]
fn unusable_checkpoints() {
    const SHARD: &str = "model-00002-of-00002.safetensors";
    let escape = |index: &mut serde_json::Value| {
        index["weight_map"]["lm_head.weight"] = "../other.safetensors".into()
    };
    for (copy, expected) in [
        (Copy::of("llama").set("model_type", "mamba"), "architecture \"mamba\" is not supported"),
        (Copy::of("llama").set("hidden_act", "mish"), "sets hidden_act to \"mish\""),
        (Copy::of("llama").set("partial_rotary_factor", 0.5), "sets partial_rotary_factor"),
        (Copy::of("llama").set("num_hidden_layers", 1_u64 << 40), "outside 1 to 1024"),
        (Copy::of("llama").set("rms_norm_eps", "small"), "rms_norm_eps: invalid type"),
        (Copy::of("qwen2").set("layer_types", json!(["chunked_attention"])), "sets layer_types"),
        (
            Copy::of("gemma2").set("use_bidirectional_attention", true),
            "sets use_bidirectional_attention",
        ),
        (Copy::of("gemma4_unified").set("enable_moe_block", true), "sets enable_moe_block"),
        (
            Copy::of("bert").set("position_embedding_type", "relative_key"),
            "sets position_embedding_type",
        ),
        (Copy::of("bert").set("is_decoder", true), "sets is_decoder"),
        (
            Copy::of("qwen3_moe").set("moe_intermediate_size", 9),
            "mlp.experts.0.gate_proj.weight has shape",
        ),
        (
            Copy::of("llama").set("rope_parameters", json!({"rope_type": "other"})),
            "sets rope_type to \"other\"",
        ),
        (
            Copy::of("llama").set("quantization_config", json!({"bits": 4})),
            "sets quantization_config",
        ),
        (
            Copy::of("gpt2").set("scale_attn_by_inverse_layer_idx", true),
            "sets scale_attn_by_inverse_layer_idx",
        ),
        (
            Copy::of("llama").set("num_key_value_heads", 3),
            "num_attention_heads 4 is not a multiple of num_key_value_heads 3",
        ),
        (Copy::of("gpt2").set("n_head", 0), "config.json is invalid"),
        (
            Copy::of("llama").set("intermediate_size", 60),
            "layers.0.mlp.gate_proj.weight has shape [56, 32]",
        ),
        (Copy::of("llama").set("num_hidden_layers", 4), "no tensor model.layers.3."),
        (Copy::of("llama").edit("config.json", |bytes| bytes.truncate(20)), "config.json: EOF"),
        (Copy::of("llama").edit("tokenizer.json", |bytes| bytes.truncate(20)), "tokenizer.json"),
        (Copy::of("llama").without("tokenizer.json"), "has no tokenizer.json"),
        (Copy::of("llama").without("model.safetensors"), "has no model.safetensors"),
        (Copy::of("llama-sharded").without(SHARD), SHARD),
        (
            Copy::of("llama-sharded").edit(SHARD, |bytes| bytes.truncate(9000)),
            "00002.safetensors: the file is truncated",
        ),
        (
            Copy::of("llama-sharded").edit_json("model.safetensors.index.json", escape),
            "outside the model's directory",
        ),
    ] {
        assert_names(copy.load().err(), expected);
    }
    assert_names(Model::load("./no/such/folder").err(), "model \"./no/such/folder\" was not found");
}

#[test]
fn impossible_runs() {
    let model = load("gpt2", Device::Cpu, Dtype::F32);
    let (run, texts) = (model.run(), ["the sea"]);
    let hooked = |hook: fn(Tensor<2>) -> Result<Tensor<2>, &'static str>| {
        model.run().hook(0, hook).read(&texts, &[1]).err()
    };
    assert_names(run.read(&texts, &[3]).err(), "block 3 is out of range");
    assert_names(run.read(&texts, &[Site::Mlp(usize::MAX)]).err(), "has blocks 0 to 2");
    assert_names(
        model.run().hook(Site::Mlp(0), |h| h).read(&texts, &[0]).err(),
        "must be the embeddings or a block",
    );
    assert_names(run.read(&[Encoded::new(vec![512])], &[0]).err(), "id 512");
    assert_names(run.read(&[Encoded::new(Vec::new())], &[0]).err(), "has no tokens");
    assert_names(Encoded::new(vec![1, 2]).pooling(1..3).err(), "a non-empty range within 0..2");
    assert_names(run.score(&[("the", [" sea", ""])]).err(), "has no tokens");
    assert_names(
        run.generate(&texts, Generation::new(3).temperature(f64::NAN)).err(),
        "temperature must be",
    );
    assert_names(run.generate(&texts, Generation::new(3).top_p(0.0)).err(), "top_p");
    assert_names(
        model.run().hook(0, |h| h * f32::NAN).generate(&texts, 3).err(),
        "text 0 gave NaN",
    );
    assert_names(cpu("bert").run().generate(&texts, 3).err(), "the model is an encoder");
    // LongRoPE is implemented only within the original context.
    assert_names(cpu("phi3").run().read(&["^".repeat(300)], &[0]).err(), "is 256");
    assert_names(model.run().hook(9, |h| h).read(&texts, &[0]).err(), "block 9 is out of range");
    assert_names(
        run.read(&texts, &[0]).unwrap().block(1).err(),
        "block.1 is not among those that were read",
    );
    assert_names(run.read(&["a", ""], &[0]).err(), "text 1 (\"\") has no tokens");
    assert_names(run.read(&["é\n".repeat(128)], &[0]).err(), "takes 257 tokens, but the context");
    assert_names(hooked(|_| Err("no vector")), "the hook at block.0 failed: no vector");
    assert_names(hooked(|h| Ok(h.narrow(1, 0, 2))), "returned [");
    assert_names(hooked(|h| Ok(h * f32::NAN)), "text 0 gave NaN or infinity at block.1");
    assert!(run.read(&["^".repeat(255)], &[0]).is_ok());

    assert_names(
        load("llama-sharded", Device::Cpu, Dtype::F32).run().read(&["a", "^"], &[1]).err(),
        "text 1 has only attention sinks",
    );
    let headless = Copy::of("llama").set("tie_word_embeddings", false);
    assert_names(
        headless.load().unwrap().run().next_token_logits(&texts).err(),
        "no tensor lm_head.weight",
    );
}

#[test]
fn a_missing_device_is_never_replaced_by_the_cpu() {
    assert_names(
        Loader::new().device(Device::LibtorchCuda(99)).load("any").err(),
        "device libtorch-cuda:99 is not available",
    );
    assert_names(
        Loader::new().device("cuda:99".parse().unwrap()).load("any").err(),
        "device cuda:99 is not available",
    );
    assert_names("gpu".parse::<Device>().err(), "unknown device \"gpu\"");
    assert_names("f8".parse::<Dtype>().err(), "expected f32 or bf16");
}

/// Whatever a setting holds, a model loads and runs or gives an error.
#[test]
fn no_config_value_causes_a_panic() {
    let values = [
        json!(null),
        json!(0),
        json!(1),
        json!(-1.5),
        json!(1 << 24),
        json!("x"),
        json!([]),
        json!({"a": 1}),
        json!(true),
    ];
    for name in crate::DECODERS.iter().chain(&crate::HEADLESS) {
        let (copy, original) =
            (Copy::of(name), crate::json(crate::fixture(name).join("config.json")));
        let mut pointers = vec![String::new()];
        while let Some(pointer) = pointers.pop() {
            let inside = original.pointer(&pointer).and_then(|value| value.as_object());
            let keys = inside
                .into_iter()
                .flatten()
                .map(|(key, _)| key)
                .filter(|key| *key != "vision_config");
            pointers.extend(keys.map(|key| format!("{pointer}/{key}")));
            for value in &values {
                let mut config = original.clone();
                *config.pointer_mut(&pointer).unwrap() = value.clone();
                std::fs::write(copy.0.path().join("config.json"), config.to_string()).unwrap();
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    copy.load().and_then(|model| model.run().generate(&["the sea"], 2)).is_ok()
                }));
                assert!(outcome.is_ok(), "{name} with {pointer} = {value}");
            }
        }
    }
}

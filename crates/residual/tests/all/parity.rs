//! Every family against transformers, on every device.

use conceptology_residual::{Device, Dtype, Loader, Model, Pooling, Protocol, Result, Site};
use serde_json::{Value, json};

use crate::{
    Copy, DECODERS, HEADLESS, cpu, devices, each, error, expected, fixture, json, load, models,
    steering, texts,
};

/// The largest error over both protocols, both poolings, every site and the logits.
fn largest_error(name: &str, model: &Model) -> Result<f64> {
    let (mut expected, mut largest) = (expected(name), 0.0_f64);
    let halves = (0..model.depth()).flat_map(|block| [Site::Attention(block), Site::Mlp(block)]);
    for protocol in [Protocol::Default, Protocol::Paper] {
        for pooling in [Pooling::Mean, Pooling::Last] {
            let mut sites: Vec<_> = (0..model.depth()).map(Site::Block).collect();
            if (protocol, pooling) == Default::default() {
                sites.extend(halves.clone().chain([Site::Embeddings]));
            }
            let found = model.run().protocol(protocol).pooling(pooling).read(&texts(), &sites)?;
            for site in sites {
                let rows = expected.take(&format!("{protocol}.{pooling}.{site}"))?;
                largest = largest.max(error(found.block(site)?, rows.as_ref()));
            }
        }
    }
    assert_eq!(model.check_head().is_ok(), DECODERS.contains(&name));
    if let Ok(logits) = expected.take("default.logits") {
        largest =
            largest.max(error(model.run().next_token_logits(&texts())?.as_ref(), logits.as_ref()));
    }
    Ok(largest)
}

#[test]
fn activations_and_logits_match_in_f32() -> Result<()> {
    let mut failures = Vec::new();
    for (name, model) in models() {
        let largest = largest_error(name, &model)?;
        println!("{model}: {largest:.1e}");
        failures.extend((largest >= 1e-4).then_some(name));
    }
    assert!(failures.is_empty(), "{failures:?}");
    Ok(())
}

#[test]
fn bf16_is_close_whatever_the_batch_and_refused_on_flex() -> Result<()> {
    for device in devices().into_iter().filter(|&device| device != Device::Cpu) {
        // Rounding can send a token to another expert, so the mixture is left out.
        for name in DECODERS.into_iter().chain(HEADLESS).filter(|&name| name != "qwen3_moe") {
            for gpu_operations in [false, true] {
                let loader =
                    Loader::new().device(device).dtype(Dtype::Bf16).gpu_operations(gpu_operations);
                let model = loader.load(fixture(name).to_str().unwrap())?;
                let (found, rows) = (
                    model.run().read(&texts(), &[2])?,
                    expected(name).take("default.mean.block.2")?,
                );
                let largest = error(found.block(2)?, rows.as_ref());
                // A CPU without bf16 instructions rounds only the weights, which may be bf16 already.
                let is_narrow = std::fs::read_to_string(fixture(name).join("config.json"))
                    .unwrap()
                    .contains("bfloat16");
                let may_be_exact = is_narrow && device == Device::Libtorch && !gpu_operations;
                // `rounding_tests.rs` measures what bf16 rounding alone causes: 0.08 through
                // Qwen3.5's recurrence, and at most 0.018 in any other fixture.
                let max_error = if name == "qwen3_5" { 0.1 } else { 0.04 };
                assert!(
                    (may_be_exact || largest > 1e-4) && largest < max_error,
                    "{name} on {device}: {largest}"
                );
            }
        }
        let model = load("llama", device, Dtype::Bf16);
        let (alone, batched) =
            (model.run().read(&texts()[1..2], &[2])?, model.run().read(&texts(), &[2])?);
        assert!(error(batched.block(2)?.subrows(1, 1), alone.block(2)?) < 0.01);
    }
    let refused = Loader::new().dtype(Dtype::Bf16).load("any").unwrap_err();
    assert!(refused.to_string().contains("use libtorch for bf16"));
    Ok(())
}

/// Parity for this fixture, in f32 and bf16, is what shows that nothing overflows.
#[test]
fn the_gemma_fixture_has_a_stream_beyond_f16() -> Result<()> {
    let first = cpu("gemma3")
        .run()
        .protocol(Protocol::Paper)
        .read(&[conceptology_residual::Encoded::new(vec![0])], &[2])?;
    assert!(first.block(2)?.norm_max() > 7e4);
    Ok(())
}

#[test]
fn token_ids_match_with_one_bos_and_no_padding() -> Result<()> {
    for name in DECODERS.into_iter().chain(HEADLESS) {
        let (model, expected) = (cpu(name), json(fixture(name).join("expected.json")));
        for protocol in [Protocol::Default, Protocol::Paper] {
            let run = model.run().protocol(protocol);
            let encoded = run.encode(&texts())?;
            let ids: Vec<&[u32]> = encoded.iter().map(|text| text.ids()).collect();
            assert_eq!(json!(ids), expected[protocol.to_string()], "{name}");
            let bos = usize::from(!name.starts_with("gpt") && !name.starts_with("qwen"));
            assert!(ids.iter().all(|ids| ids.iter().filter(|&&id| id == 0).count() == bos));
        }
    }
    assert_eq!(cpu("llama").run().encode(&["<s>word"])?, cpu("llama").run().encode(&["word"])?);
    Ok(())
}

#[test]
fn a_steering_hook_matches() -> Result<()> {
    for (name, model) in each(&DECODERS) {
        let mut expected = expected(name);
        let steered = expected.take("steered")?;
        assert!(error(steered.as_ref(), expected.take("default.logits")?.as_ref()) > 0.05);
        let found = model.run().hook(1, steering(name, &model)).next_token_logits(&texts())?;
        assert!(error(found.as_ref(), steered.as_ref()) < 1e-4, "{model}");
    }
    Ok(())
}

fn text_config(config: &mut Value) -> &mut Value {
    if config.get("text_config").is_some() { &mut config["text_config"] } else { config }
}

fn changed(name: &str, changes: Value) -> Result<f64> {
    let copy = Copy::of(name).edit_json("config.json", |config| {
        let settings = text_config(config).as_object_mut().unwrap();
        for (setting, value) in changes.as_object().unwrap() {
            settings.insert(setting.clone(), value.clone());
            settings.retain(|key, value| key != setting || *value != "absent");
        }
    });
    largest_error(name, &copy.load()?)
}

#[test]
fn configs_in_the_style_of_transformers_4_mean_the_same() -> Result<()> {
    let llama3 = json!({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64});
    for (name, changes) in [
        ("llama", json!({"rope_parameters": "absent", "rope_theta": 500, "rope_scaling": llama3})),
        (
            "qwen2",
            json!({"layer_types": "absent", "rope_parameters": "absent", "rope_theta": 100, "rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 64}}),
        ),
        (
            "gpt_neox",
            json!({"rope_parameters": "absent", "rotary_pct": 0.5, "rotary_emb_base": 10_000}),
        ),
        (
            "phi3",
            json!({"rope_parameters": "absent", "rope_theta": 100, "partial_rotary_factor": 0.75, "rope_scaling": {"type": "su", "short_factor": [1, 1.5, 3]}}),
        ),
        ("qwen3_5", json!({"layer_types": "absent", "full_attention_interval": 2})),
        ("gemma2", json!({"layer_types": "absent"})),
        (
            "gemma3",
            json!({"layer_types": "absent", "sliding_window_pattern": 2, "rope_parameters": "absent", "rope_theta": 1000, "rope_local_base_freq": 50, "rope_scaling": {"rope_type": "linear", "factor": 8}}),
        ),
        (
            "gemma4_unified",
            json!({"per_layer_config": "absent", "global_head_dim": 16, "num_global_key_value_heads": 1}),
        ),
    ] {
        assert!(changed(name, changes)? < 1e-4, "{name}");
    }
    Ok(())
}

#[test]
fn the_fixtures_texts_reach_scalings_windows_and_caps() -> Result<()> {
    for (name, changes) in [
        ("llama", json!({"rope_parameters": {"rope_theta": 500}})),
        ("qwen2", json!({"rope_parameters": {"rope_theta": 100}})),
        ("qwen2", json!({"sliding_window": 12})),
        ("mistral", json!({"sliding_window": 10})),
        ("phi3", json!({"sliding_window": 21})),
        ("gemma2", json!({"attn_logit_softcapping": null})),
        ("gemma2", json!({"final_logit_softcapping": null})),
        ("gemma3", json!({"sliding_window": 8})),
        ("gemma4", json!({"sliding_window": 8})),
        ("gpt_neox", json!({"use_parallel_residual": false})),
    ] {
        assert!(changed(name, changes.clone())? > 1e-3, "{name} with {changes}");
    }
    Ok(())
}

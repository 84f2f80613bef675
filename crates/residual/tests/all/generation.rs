//! Generation and scoring.

use std::sync::Mutex;

use conceptology_residual::burn::tensor::Tensor;
use conceptology_residual::{Completion, Encoded, Finish, Generation, Input, Model, Result};
use serde_json::{Value, json};

use crate::checkpoints::{TIED, read_cases};
use crate::{Copy, DECODERS, assert_names, cpu, each, fixture, json, steering, texts};

#[track_caller]
pub fn assert_alike(found: &Completion, ids: &[u32], log_probs: &[f64], model: &Model) {
    assert_eq!(found.ids, ids, "{model}");
    assert!(found.log_probs.iter().zip(log_probs).all(|(a, b)| (a - b).abs() < 1e-4), "{model}");
}

#[test]
fn greedy_tokens_match_transformers_batched_or_alone_and_cached_or_not() -> Result<()> {
    for (name, model) in each(&DECODERS) {
        let expected = json(fixture(name).join("expected.json"));
        let steered = model.run().hook(1, steering(name, &model));
        for (key, run) in [("greedy", model.run()), ("greedy_steered", steered)] {
            let mut ways = vec![
                run.generate(&texts(), 10)?,
                run.generate(&texts(), Generation::new(10).cached(false))?,
            ];
            ways.push(run.batch_tokens(1).generate(&texts(), 10)?);
            for (found, expected) in
                ways.iter().flat_map(|way| way.iter().zip(expected[key].as_array().unwrap()))
            {
                let ids: Vec<u32> = serde_json::from_value(expected["ids"].clone()).unwrap();
                let log_probs: Vec<f64> =
                    serde_json::from_value(expected["log_probs"].clone()).unwrap();
                assert_alike(found, &ids, &log_probs, &model);
            }
        }
    }
    Ok(())
}

#[test]
fn the_first_generated_token_is_steered_even_if_the_prompt_is_not() -> Result<()> {
    let (model, seen) = (cpu("llama"), Mutex::new(Vec::new()));
    let run = model.run().hooks_skip_prompt(true).hook_with_positions(1, |h: Tensor<2>, tokens| {
        seen.lock().unwrap().extend(tokens.iter().map(|token| token.step));
        h * -1.0
    });
    let (steered, plain) =
        (run.generate(&["the sea is"], 3)?, model.run().generate(&["the sea is"], 3)?);
    assert_ne!(steered[0].ids[0], plain[0].ids[0]);
    assert_eq!(*seen.lock().unwrap(), [0, 1, 2]);
    Ok(())
}

#[test]
fn steering_from_a_position_on_does_not_depend_on_the_cache() -> Result<()> {
    let model = cpu("llama");
    let run = model.run().hook_with_positions(0, |h: Tensor<2>, tokens| {
        let gains: Vec<f32> =
            tokens.iter().map(|token| if token.position >= 3 { -2.0 } else { 1.0 }).collect();
        h * Tensor::<1>::from_floats(&gains[..], model.burn_device()).unsqueeze_dim(1)
    });
    let (cached, uncached) =
        (run.generate(&["a"], 5)?, run.generate(&["a"], Generation::new(5).cached(false))?);
    assert_alike(&cached[0], &uncached[0].ids, &uncached[0].log_probs, &model);
    assert_ne!(cached, model.run().generate(&["a"], 5)?);
    Ok(())
}

#[test]
fn scores_equal_a_softmax_of_the_logits_token_by_token() -> Result<()> {
    let (prompt, answers) = ("The sea is", [" good", " bad and cold", " bad and great"]);
    for (name, model) in each(&["llama", "qwen3_5", "gpt2"]) {
        let run = model.run().hook(1, steering(name, &model));
        let scores =
            run.score(&[("a", &answers[..1]), (prompt, &answers[..0]), (prompt, &answers[..])])?;
        assert_eq!(scores.iter().map(Vec::len).collect::<Vec<_>>(), [1, 0, 3]);
        for (score, answer) in scores[2].iter().zip(answers) {
            let ids = model.tokenize(answer)?;
            assert_eq!(score.log_probs.len(), ids.len());
            for (known, found) in score.log_probs.iter().enumerate() {
                let so_far = if known == 0 {
                    prompt.into()
                } else {
                    Input::from(prompt).answer(model.decode(&ids[..known])?)
                };
                let logits = run.next_token_logits(&[so_far])?;
                let expected = logits[(0, ids[known] as usize)]
                    - logits.row(0).iter().map(|x| x.exp()).sum::<f64>().ln();
                assert!((found - expected).abs() < 1e-4, "{model}");
            }
        }
        let rest = run.score(&[(Input::from(prompt).answer(" bad"), [" and cold"])])?;
        assert!(
            (rest[0][0].total() + scores[2][1].log_probs[0] - scores[2][1].total()).abs() < 1e-4
        );
    }
    Ok(())
}

#[test]
fn sampling_follows_the_distribution_and_its_cut_offs() -> Result<()> {
    let (model, prompts) = (cpu("llama"), vec!["the sea"; 4000]);
    let logits = model.run().next_token_logits(&prompts[..1])?;
    let mut weights: Vec<(f64, u32)> =
        logits.row(0).iter().map(|logit| (logit / 0.3).exp()).zip(0..).collect();
    weights.sort_by(|a, b| b.0.total_cmp(&a.0));
    let total = |count: usize| weights[..count].iter().map(|weight| weight.0).sum::<f64>();
    let settings = Generation::new(1).temperature(0.3);
    let nucleus = (total(2) + total(3)) / 2.0 / total(512);
    for (settings, kept) in
        [(settings.clone(), 512), (settings.clone().top_k(4), 4), (settings.top_p(nucleus), 3)]
    {
        let drawn = model.run().generate(&prompts, settings)?;
        for (rank, &(weight, id)) in weights[..6].iter().enumerate() {
            let expected = if rank < kept { weight / total(kept) } else { 0.0 };
            let share =
                drawn.iter().filter(|completion| completion.ids == [id]).count() as f64 / 4000.0;
            assert!(
                (share - expected).abs() <= 4.0 * (expected / 4000.0).sqrt(),
                "{share} against {expected}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_seed_fixes_the_text_whatever_the_batch_and_streamed_pieces_add_up() -> Result<()> {
    let (model, pieces) = (cpu("llama"), Mutex::new(vec![String::new(); texts().len()]));
    let settings = Generation::new(30).temperature(1.0).seed(3);
    let streamed =
        settings.clone().on_text(|prompt, piece| pieces.lock().unwrap()[prompt] += piece);
    let written = |all: Vec<Completion>| {
        all.into_iter().map(|completion| completion.text).collect::<Vec<_>>()
    };
    let first = written(model.run().generate(&texts(), streamed)?);
    assert_eq!(first, *pieces.lock().unwrap());
    assert_eq!(first, written(model.run().batch_tokens(1).generate(&texts(), settings.clone())?));
    assert_ne!(first, written(model.run().generate(&texts(), settings.seed(4))?));
    Ok(())
}

#[test]
fn generation_ends_at_a_stop_token_a_stop_text_or_the_context() -> Result<()> {
    let (model, prompts) = (cpu("qwen3"), ["the sea is", "Où est passée"]);
    let settings = Generation::new(6).temperature(1.0);
    let free = model.run().generate(&prompts, settings.clone())?;
    assert_eq!(free[0].finish, Finish::Length);

    let copy = Copy::of("qwen3");
    std::fs::write(
        copy.0.path().join("generation_config.json"),
        format!(r#"{{"eos_token_id": [{}]}}"#, free[0].ids[2]),
    )
    .unwrap();
    let stopped = copy.load()?.run().generate(&prompts, settings.clone())?;
    assert_eq!((stopped[0].finish, &stopped[0].ids[..]), (Finish::Stopped, &free[0].ids[..3]));
    assert_eq!(stopped[0].text, model.decode(&free[0].ids[..2])?);
    assert_alike(&stopped[1], &free[1].ids, &free[1].log_probs, &model);

    let early =
        model.run().generate(&prompts, settings.stop_at(model.decode(&free[0].ids[..1])?))?;
    assert_eq!((early[0].finish, early[0].ids.len()), (Finish::Stopped, 1));
    let full = cpu("gpt2").run().generate(&["^".repeat(253)], 9)?;
    assert_eq!((full[0].finish, full[0].ids.len()), (Finish::Context, 3));
    assert!(model.run().generate(&prompts, 0)?[1].ids.is_empty());
    Ok(())
}

fn copy_with_generation_config(config: &Value) -> Copy {
    Copy::of(TIED).with_json("generation_config.json", config)
}

fn read_prompts() -> Vec<Encoded> {
    let prompts: Vec<Vec<u32>> = serde_json::from_value(read_cases()["prompts"].take()).unwrap();
    prompts.into_iter().map(Encoded::new).collect()
}

/// The settings with which the oracle generated.
fn read_settings() -> Generation<'static> {
    Generation::new(read_cases()["max_new_tokens"].as_u64().unwrap() as usize)
}

fn generate_ids(copy: &Copy, settings: Generation<'_>) -> Result<Value> {
    let completions = copy.load()?.run().generate(&read_prompts(), settings)?;
    Ok(completions.into_iter().map(|completion| completion.ids).collect())
}

#[test]
fn generation_config_settings_match_transformers() -> Result<()> {
    let cases = read_cases()["generation"].take();
    for (index, case) in cases.as_array().unwrap().iter().enumerate() {
        let (config, expected) = (&case["config"], &case["completions"]);
        assert!(index == 0 || *expected != cases[0]["completions"], "{config} has no effect");
        let copy = copy_with_generation_config(config);
        for cached in [true, false] {
            assert_eq!(generate_ids(&copy, read_settings().cached(cached))?, *expected, "{config}");
        }

        // config.json is the source only where there is no generation_config.json.
        let mut legacy = Copy::of(TIED);
        for (setting, value) in config.as_object().unwrap() {
            legacy = legacy.set(setting, value.clone());
        }
        assert_eq!(generate_ids(&legacy, read_settings())?, *expected, "{config}");
        let superseded = legacy.with_json("generation_config.json", &json!({"eos_token_id": 99}));
        assert_eq!(generate_ids(&superseded, read_settings())?, cases[0]["completions"]);
    }
    Ok(())
}

#[test]
fn the_repetition_penalty_can_be_overridden_and_leaves_log_probs_alone() -> Result<()> {
    let cases = read_cases()["generation"].take();
    let (plain, penalized) = (Copy::of(TIED), copy_with_generation_config(&cases[1]["config"]));
    let penalty = cases[1]["config"]["repetition_penalty"].as_f64().unwrap();
    let with_penalty = |penalty| read_settings().repetition_penalty(penalty);
    assert_eq!(generate_ids(&penalized, with_penalty(1.0))?, cases[0]["completions"]);
    assert_eq!(generate_ids(&plain, with_penalty(penalty))?, cases[1]["completions"]);
    let sampled = read_settings().temperature(1.0).top_k(1);
    assert_eq!(generate_ids(&penalized, sampled)?, cases[1]["completions"]);

    let (model, prompt) = (penalized.load()?, read_prompts().remove(2));
    let mut ids = prompt.ids().to_vec();
    let completion = model.run().generate(&[prompt], read_settings())?.remove(0);
    for (&id, log_prob) in completion.ids.iter().zip(&completion.log_probs) {
        let logits = model.run().next_token_logits(&[Encoded::new(ids.clone())])?;
        let log_total = logits.row(0).iter().map(|logit| logit.exp()).sum::<f64>().ln();
        assert!((logits[(0, id as usize)] - log_total - log_prob).abs() < 1e-4);
        ids.push(id);
    }
    for penalty in [0.0, f64::NAN, 1e-60] {
        assert_names(generate_ids(&plain, with_penalty(penalty)).err(), "repetition_penalty must");
    }
    Ok(())
}

#[test]
fn stop_strings_end_a_completion() -> Result<()> {
    let first_id = read_cases()["generation"][0]["completions"][0][0].take();
    let copy = copy_with_generation_config(&json!({"stop_strings": format!("w{first_id}")}));
    assert_eq!(generate_ids(&copy, read_settings())?[0], json!([first_id]));
    Ok(())
}

#[test]
fn unsupported_generation_settings_are_refused_only_when_generating() -> Result<()> {
    for (config, expected) in [
        (json!({"num_beams": 4}), "generation_config.json sets num_beams to 4"),
        (json!({"guidance_scale": 1.5}), "sets guidance_scale"),
        (json!({"exponential_decay_length_penalty": [2, 1.5]}), "sets exponential_decay"),
        (json!({"repetition_penalty": "high"}), "repetition_penalty: invalid type"),
        (json!({"forced_eos_token_id": 24}), "has id 24, but the vocabulary has 24 entries"),
        (json!({"suppress_tokens": Vec::from_iter(0..30)}), "suppress every token"),
    ] {
        let copy = copy_with_generation_config(&config);
        copy.load()?.run().next_token_logits(&read_prompts())?;
        assert_names(generate_ids(&copy, read_settings().temperature(1.0)).err(), expected);
    }
    let ignored = json!({"num_beams": 1, "do_sample": true, "temperature": 5.0, "max_length": 2});
    let ids = generate_ids(&copy_with_generation_config(&ignored), read_settings())?;
    assert_eq!(ids, read_cases()["generation"][0]["completions"]);
    Ok(())
}

//! Batching, lazy loading, sinks and hooks.

use std::sync::Mutex;

use conceptology_residual::burn::tensor::Tensor;
use conceptology_residual::{Device, Dtype, Input, Loader, Pooling, Protocol, Result, Site};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rayon::prelude::*;

use crate::{DECODERS, cpu, each, error, load, models, texts};

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn batched_equals_one_at_a_time(
        texts in prop::collection::vec("[ab](a|the sea){0,2}[a-eé ^.]{0,30}", 1..12),
        budget in 1..400usize,
name in prop::sample::select([&DECODERS[..], &crate::HEADLESS].concat()),
        pooling in prop::sample::select(vec![Pooling::Mean, Pooling::Last]),
    ) {
        for (_, model) in each(&[name]) {
            let run = model.run().pooling(pooling).batch_tokens(budget);
            let (together, logits) = (run.read(&texts, &[2, 0])?, run.next_token_logits(&texts));
            for (index, text) in texts.iter().enumerate() {
                for block in [0, 2] {
                    let alone = run.read(&[text], &[block])?;
                    prop_assert!(error(together.block(block)?.subrows(index, 1), alone.block(block)?) < 1e-5, "{model}");
                }
                if let Ok(logits) = &logits {
                    prop_assert!(error(logits.subrows(index, 1), run.next_token_logits(&[text])?.as_ref()) < 1e-5, "{model}");
                }
            }
        }
    }
}

#[test]
fn nothing_past_the_deepest_block_is_loaded() -> Result<()> {
    for (_, model) in models() {
        assert_eq!(model.loaded_blocks(), 0);
        model.run().read(&texts(), &[0])?;
        assert_eq!(model.loaded_blocks(), 1);
    }
    Ok(())
}

#[test]
fn sinks_are_left_out_and_counted_unless_the_protocol_is_the_papers() -> Result<()> {
    // In this fixture the BOS token and "^" are 1000 times the size of other tokens.
    let model = load("llama-sharded", Device::Cpu, Dtype::F32);
    let texts = ["a", "a^^^"];
    let default = model.run().read(&texts, &[1])?;
    assert_eq!(default.sinks(1)?, 3);
    assert!(error(default.block(1)?.subrows(1, 1), default.block(1)?.subrows(0, 1)) < 1e-5);
    let paper = model.run().protocol(Protocol::Paper).read(&texts, &[1])?;
    assert_eq!(paper.sinks(1)?, 0);
    assert!(paper.block(1)?.row(0).norm_l2() > 5.0 * default.block(1)?.row(0).norm_l2());
    Ok(())
}

#[test]
fn a_text_that_is_all_sinks_still_gives_an_ordinary_row() -> Result<()> {
    // In this fixture whatever follows the newline is a sink.
    let model = load("gpt2", Device::Cpu, Dtype::F32);
    let read = model.run().pooling(Pooling::Last).read(&["a", "the sea is calm"], &[1])?;
    assert!(read.block(1)?.row(0).norm_l2() < 3.0 * read.block(1)?.row(1).norm_l2());
    assert_eq!(read.sinks(1)?, 2);
    Ok(())
}

#[test]
fn a_hook_sees_the_texts_tokens_but_no_framing_or_sink() -> Result<()> {
    let (model, seen) = (load("llama-sharded", Device::Cpu, Dtype::F32), Mutex::new(Vec::new()));
    let run = model.run().hook_with_positions(1, |rows: Tensor<2>, tokens| {
        assert_eq!(rows.dims(), [tokens.len(), 32]);
        seen.lock().unwrap().extend(tokens.iter().map(|token| (token.text, token.position)));
        rows
    });
    let texts = ["a", "a^a"];
    assert_eq!(run.next_token_logits(&texts)?, model.run().next_token_logits(&texts)?);
    seen.lock().unwrap().sort_unstable();
    assert_eq!(*seen.lock().unwrap(), [(0, 2), (1, 2), (1, 4)]);
    Ok(())
}

#[test]
fn a_hook_changes_its_own_block_and_not_the_one_before() -> Result<()> {
    for (_, model) in models() {
        let texts = &texts()[1..];
        let plain = model.run().read(texts, &[0, 1])?;
        let doubled = model.run().hook(1, |h| h * 4.0).hook(1, |h| h / 2.0).read(texts, &[0, 1])?;
        assert!(error(doubled.block(0)?, plain.block(0)?) < 1e-6);
        assert!(error(doubled.block(1)?, (plain.block(1)? * 2.0).as_ref()) < 1e-6);
    }
    Ok(())
}

#[test]
fn progress_counts_every_token_once() -> Result<()> {
    let (model, reports) = (load("llama", Device::Cpu, Dtype::F32), Mutex::new(Vec::new()));
    let run = model
        .run()
        .batch_tokens(20)
        .progress(|done, total| reports.lock().unwrap().push((done, total)));
    let tokens = run.encode(&texts())?.iter().map(|text| text.ids().len()).sum();
    run.read(&texts(), &[0])?;
    let reports = reports.lock().unwrap();
    assert!(reports.len() > 2 && reports.is_sorted() && reports.last() == Some(&(tokens, tokens)));
    Ok(())
}

#[test]
fn threads_can_share_a_model() -> Result<()> {
    let (model, texts) = (load("llama", Device::Cpu, Dtype::F32), texts());
    let read = |_| model.run().read(&texts, &[2]);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for found in pool.install(|| (0..10).into_par_iter().map(read).collect::<Result<Vec<_>>>())? {
        assert!(error(found.block(2)?, read(0)?.block(2)?) < 1e-5);
    }
    assert_eq!(model.run().read(&texts[..0], &[2])?.block(2)?.nrows(), 0);
    Ok(())
}

#[test]
fn the_embeddings_can_be_rewritten_and_the_halves_add_up() -> Result<()> {
    let (model, texts) = (cpu("gemma2"), &texts()[1..]);
    let sites = [Site::Embeddings, Site::Attention(0), Site::Mlp(0), Site::Block(0)];
    let plain = model.run().read(texts, &sites)?;
    let doubled = model.run().hook(Site::Embeddings, |h| h * 2.0).read(texts, &sites)?;
    assert!(error(doubled.block(sites[0])?, (plain.block(sites[0])? * 2.0).as_ref()) < 1e-6);
    let sum = doubled.block(sites[0])? + doubled.block(sites[1])? + doubled.block(sites[2])?;
    assert!(error(sum.as_ref(), doubled.block(0)?) < 1e-5);
    Ok(())
}

#[test]
fn the_last_block_is_read_before_the_final_norm() -> Result<()> {
    let copy = crate::Copy::of("llama").edit("model.safetensors", |bytes| {
        let (length, header) = safetensors::SafeTensors::read_metadata(bytes).unwrap();
        let (start, end) = header.info("model.norm.weight").unwrap().data_offsets;
        bytes[8 + length..][start..end]
            .chunks_mut(2)
            .for_each(|scale| scale.copy_from_slice(&half::f16::from_f32(3.0).to_le_bytes()));
    });
    let (changed, model) = (copy.load()?, cpu("llama"));
    assert_eq!(
        changed.run().read(&texts(), &[2])?.block(2)?,
        model.run().read(&texts(), &[2])?.block(2)?
    );
    assert_ne!(changed.run().next_token_logits(&["a"])?, model.run().next_token_logits(&["a"])?);
    Ok(())
}

#[test]
fn in_every_family_a_zero_vector_changes_nothing_and_a_large_one_does() -> Result<()> {
    for (_, model) in each(&DECODERS) {
        let shifted =
            |by: f32| model.run().hook(0, move |h| h + by).next_token_logits(&["the sea is"]);
        let plain = model.run().next_token_logits(&["the sea is"])?;
        assert_eq!(shifted(0.0)?, plain, "{model}");
        // A layer norm would remove an equal shift of every dimension.
        let flipped = model
            .run()
            .hook(0, |h| h.clone() - h.flip([1]) * 5.0)
            .next_token_logits(&["the sea is"])?;
        assert!(error(flipped.as_ref(), plain.as_ref()) > 0.05, "{model}");
    }
    Ok(())
}

#[test]
fn a_prompt_is_computed_once_for_its_answers() -> Result<()> {
    let (model, rows) = (cpu("llama"), Mutex::new(0));
    let run = model.run().hook(0, |h: Tensor<2>| {
        *rows.lock().unwrap() += h.dims()[0];
        h
    });
    let prompt = "The ferry left late, and nobody on the quay knew why:";
    run.score(&[(prompt, [" good", " bad", " great"])])?;
    assert_eq!(*rows.lock().unwrap(), model.tokenize(prompt)?.len());

    // A hundred texts with a long beginning in common fit in a batch that two could not fill.
    let batches = Mutex::new(0);
    let texts: Vec<_> = (0..100).map(|_| Input::from(prompt).answer(" good")).collect();
    let budget = model.run().encode(&texts)?[0].ids().len();
    model
        .run()
        .batch_tokens(budget)
        .progress(|_, _| *batches.lock().unwrap() += 1)
        .read(&texts, &[1])?;
    assert_eq!(*batches.lock().unwrap(), 1);
    Ok(())
}

#[test]
fn a_sweep_in_one_batch_equals_a_loop() -> Result<()> {
    let (prompts, gains) = (&texts()[..3], [0.5, 1.0, 3.0]);
    for (_, model) in each(&["llama", "qwen3_5", "gemma4"]) {
        for skip in [false, true] {
            let run = model.run().hooks_skip_prompt(skip);
            let swept = run.clone().hook_with_positions(1, |h: Tensor<2>, tokens| {
                let gains: Vec<f32> =
                    tokens.iter().map(|token| gains[token.text / prompts.len()]).collect();
                h * Tensor::<1>::from_floats(&gains[..], model.burn_device()).unsqueeze_dim(1)
            });
            let swept = swept.generate(&[prompts; 3].concat(), 5)?;
            for (swept, gain) in swept.chunks(prompts.len()).zip(gains) {
                let looped = run.clone().hook(1, move |h| h * gain).generate(prompts, 5)?;
                swept.iter().zip(&looped).for_each(|(a, b)| {
                    crate::generation::assert_alike(a, &b.ids, &b.log_probs, &model)
                });
            }
        }
    }
    Ok(())
}

#[test]
fn block_by_block_gives_the_same_bits_and_keeps_no_weights() -> Result<()> {
    for name in ["llama", "qwen3_moe", "gemma4"] {
        let streamed =
            Loader::new().block_by_block(true).load(crate::fixture(name).to_str().unwrap())?;
        let model = cpu(name);
        let [streamed_run, run] =
            [&streamed, &model].map(|model| model.run().batch_tokens(30).hook(0, |h| h * 1.5));
        assert_eq!(streamed_run.read(&texts(), &[0, 2])?, run.read(&texts(), &[0, 2])?);
        assert_eq!(streamed_run.generate(&texts(), 3)?, run.generate(&texts(), 3)?);
        assert_eq!(streamed.loaded_blocks(), 0);
    }
    Ok(())
}

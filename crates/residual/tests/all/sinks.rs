//! One sink rule for pooling, hooks and token pairing, against a plain loop over token norms.

use std::sync::Mutex;

use conceptology_residual::burn::tensor::Tensor;
use conceptology_residual::faer::{Mat, Row};
use conceptology_residual::{Error, Generation, Input, Model, Protocol, Result, Run, Site};
use safetensors::SafeTensors;

use crate::{Copy, assert_names, cpu, each, error};

const SITE: Site = Site::Embeddings;

/// GPT-2 with the embeddings of some characters multiplied, and no position embeddings.
fn load_with_scaled_tokens(factors: &[(&str, f32)]) -> (Copy, Model) {
    let model = cpu("gpt2");
    let copy = Copy::of("gpt2").edit("model.safetensors", |bytes| {
        let (header_length, header) = SafeTensors::read_metadata(bytes).unwrap();
        let get_range = |name: &str| {
            let (start, end) = header.info(name).unwrap().data_offsets;
            8 + header_length + start..8 + header_length + end
        };
        bytes[get_range("transformer.wpe.weight")].fill(0);
        let (table, _) = bytes[get_range("transformer.wte.weight")].as_chunks_mut::<4>();
        for (id, row) in table.chunks_mut(model.width()).enumerate() {
            let is_token = |text: &str| model.tokenize(text).unwrap() == [id as u32];
            let factor = factors.iter().find(|(text, _)| is_token(text)).map_or(1.0, |pair| pair.1);
            let norm = row.iter().map(|x| f32::from_le_bytes(*x).powi(2)).sum::<f32>().sqrt();
            for value in row {
                *value = (f32::from_le_bytes(*value) * factor / norm).to_le_bytes();
            }
        }
    });
    let model = copy.load().unwrap();
    (copy, model)
}

fn read_token_rows(run: &Run<'_>, input: &Input) -> Result<(Vec<usize>, Mat<f32>)> {
    let mut found = None;
    run.read_tokens(std::slice::from_ref(input), &[SITE], |tokens| {
        found = Some((tokens.positions.clone(), tokens.rows().to_owned()));
        Ok::<_, Error>(())
    })?;
    Ok(found.unwrap())
}

fn list_hooked_positions(run: &Run<'_>, input: &Input) -> Result<Vec<usize>> {
    let positions = Mutex::new(Vec::new());
    let record = |rows: Tensor<2>, tokens: &[conceptology_residual::TokenPosition]| {
        positions.lock().unwrap().extend(tokens.iter().map(|token| token.position));
        rows
    };
    run.clone().hook_with_positions(SITE, record).next_token_logits(std::slice::from_ref(input))?;
    Ok(positions.into_inner().unwrap())
}

#[test]
fn pooling_hooks_and_token_pairs_exclude_the_same_tokens() -> Result<()> {
    let (_copy, model) = load_with_scaled_tokens(&[("^", 8.5), ("#", 3.5), ("%", 2.5), ("~", 0.3)]);
    let (run, unfiltered) = (model.run(), model.run().protocol(Protocol::Paper));
    let cases = [
        (Input::from("1^2#3%4"), vec![1, 3, 5, 6, 7]),
        // Sinks are the majority, or small tokens are: the median alone would misjudge both.
        (Input::from("^^1"), vec![3]),
        (Input::from("~~%"), vec![1, 2, 3]),
    ];
    for (input, expected) in cases {
        assert_eq!(read_token_rows(&run, &input)?.0, expected);
        assert_eq!(list_hooked_positions(&run, &input)?, expected);

        let inputs = [input];
        let encoded = run.encode(&inputs)?.remove(0);
        let rows = read_token_rows(&unfiltered, &encoded.into())?.1;
        let expected_mean = Row::from_fn(model.width(), |column| {
            let values = expected.iter().map(|position| f64::from(rows[(position - 1, column)]));
            values.sum::<f64>() / expected.len() as f64
        });
        assert!(error(run.read(&inputs, &[SITE])?.block(SITE)?, expected_mean.as_mat()) < 1e-6);

        let mut pair_count = 0;
        run.read_token_pairs(SITE, (&run, SITE), &inputs, |rows, _| {
            pair_count += rows.nrows();
            Ok::<_, Error>(())
        })?;
        assert_eq!(pair_count, expected.len());
    }
    Ok(())
}

#[test]
fn a_sink_in_an_answer_or_alone_is_neither_pooled_nor_hooked() -> Result<()> {
    let (_copy, model) = load_with_scaled_tokens(&[("^", 8.5)]);
    let answered = Input::from("12").answer("3^4");
    assert_eq!(read_token_rows(&model.run(), &answered)?.0, [3, 5]);
    assert_eq!(list_hooked_positions(&model.run(), &answered)?, [1, 2, 3, 5]);
    assert!(list_hooked_positions(&model.run(), &"^".into())?.is_empty());
    Ok(())
}

#[test]
fn a_token_that_a_hook_enlarged_is_not_a_sink() -> Result<()> {
    for (_, model) in each(&["llama"]) {
        for cached in [true, false] {
            let steps = Mutex::new(Vec::new());
            let run = model.run().hooks_skip_prompt(true).hook(0, |rows| rows * 50.0);
            let run = run.hook_with_positions(1, |rows: Tensor<2>, tokens| {
                steps.lock().unwrap().extend(tokens.last().map(|token| token.step));
                rows
            });
            let completions = run.generate(&["The sea is"], Generation::new(4).cached(cached))?;
            let expected = Vec::from_iter(0..completions[0].ids.len() as isize);
            assert_eq!(*steps.lock().unwrap(), expected);
        }
    }
    Ok(())
}

#[test]
fn a_hook_that_overflows_the_norm_is_an_error() {
    for (_, model) in each(&["llama", "gpt2"]) {
        let run = model.run().hook(0, |rows| rows + 1e25);
        assert_names(run.generate(&["The sea is"], 2).err(), "overflows f32");
        assert_names(run.read(&["The sea is"], &[1]).err(), "overflows f32");
    }
}

//! Rows for each token, and tokens paired across tokenizers.

use conceptology_residual::faer::Mat;
use conceptology_residual::{Error, Input, Message, Result, Site};

use crate::{Copy, cpu, each, error, fixture, json, texts};

#[test]
fn streamed_tokens_come_in_order_and_average_to_the_pooled_row() -> Result<()> {
    for (_, model) in each(&["llama-sharded", "bert"]) {
        let (sites, mut order) = ([Site::Block(1), Site::Mlp(0)], Vec::new());
        let pooled = model.run().read(&texts(), &sites)?;
        model.run().batch_tokens(30).read_tokens(&texts(), &sites, |tokens| {
            let rows = tokens.rows();
            let mean = Mat::from_fn(1, rows.ncols(), |_, j| {
                f64::from(rows.col(j).sum()) / rows.nrows() as f64
            });
            assert!(
                error(mean.as_ref(), pooled.block(tokens.site)?.subrows(tokens.text, 1)) < 1e-5
            );
            order.push((tokens.text, tokens.site));
            Ok::<_, Error>(())
        })?;
        assert!(order.is_sorted() && order.len() == 2 * texts().len());
    }
    Ok(())
}

#[test]
fn token_ends_match_the_offsets_of_transformers() -> Result<()> {
    for name in ["llama", "bert", "xlm-roberta"] {
        let (model, expected) = (cpu(name), json(fixture(name).join("expected.json")));
        for (text, offsets) in texts().iter().zip(expected["ends"].as_array().unwrap()) {
            let offsets: Vec<usize> = serde_json::from_value(offsets.clone()).unwrap();
            let ends = model.token_ends(text)?;
            assert_eq!(ends.len(), offsets.len());
            for (index, (end, &chars)) in ends.iter().zip(&offsets).enumerate() {
                // transformers gives a whole character to each token that holds a part of it.
                let is_partial = offsets.get(index + 1) == Some(&chars);
                let byte = text.chars().take(chars).map(char::len_utf8).sum();
                assert!(
                    *end == Some(byte) || is_partial && end.is_none(),
                    "{name}: {text:?}: {ends:?} against {offsets:?}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn paired_tokens_end_the_same_text() -> Result<()> {
    let (llama, other, text) =
        (cpu("llama"), cpu("xlm-roberta"), "Le quai était vide, and the ferry left.");
    let (runs, mut rows) = ([llama.run(), other.run()], 0);
    let pairs = runs[0].token_pairs(&runs[1], text)?;
    assert!(pairs.len() >= text.split(' ').count());
    for &(a, b) in &pairs {
        let [a, b] = [(&runs[0], a), (&runs[1], b)].map(|(run, end)| {
            let encoded = run.encode(&[text]).unwrap().remove(0);
            run.model().decode(&encoded.ids()[encoded.pooled().start..=end]).unwrap()
        });
        assert_eq!(a, b);
    }
    runs[0].read_token_pairs(1, (&runs[1], 0), &[text, text], |a, b| {
        assert_eq!((a.ncols(), b.ncols()), (llama.width(), other.width()));
        rows += a.nrows();
        Ok::<_, Error>(())
    })?;
    assert_eq!(rows, 2 * pairs.len());
    // With itself, a model pairs every row with that row.
    runs[0].read_token_pairs(1, (&runs[0], 1), &texts(), |a, b| {
        assert_eq!(a, b);
        Ok(())
    })
}

#[test]
fn chats_in_different_templates_pair_within_their_messages() -> Result<()> {
    let copy = Copy::of("qwen2");
    std::fs::write(
        copy.0.path().join("chat_template.jinja"),
        "the sea{% for m in messages %} [{{ m.role }}] {{ m.content }}\n{% endfor %}",
    )
    .unwrap();
    let (llama, other) = (cpu("llama"), copy.load()?);
    let chat = [Input::chat([Message::user("the sea")]).answer("It is calm.")];
    let pairs = llama.run().token_pairs(&other.run(), chat[0].clone())?;
    let [own, theirs] = [&llama, &other].map(|model| model.run().encode(&chat).unwrap().remove(0));
    let (own, theirs): (Vec<u32>, Vec<u32>) =
        pairs.iter().map(|&(a, b)| (own.ids()[a], theirs.ids()[b])).unzip();
    assert_eq!([llama.decode(&own)?, other.decode(&theirs)?], [" the seaIt is calm."; 2]);
    Ok(())
}

//! Texts, chats, labels and pairs, from the file to the token ids.

use anyhow::Result;
use conceptology::pipeline::behaviour::{Choice, LogOddsEvaluator};
use conceptology::pipeline::corpus::Corpus;
use conceptology::pipeline::inputs::encode_sides;
use conceptology::pipeline::labels::{assign_folds, encode_labelled};
use conceptology_residual::{ChatFormat, Encoded, Input, Message, Model};
use conceptology_steering::faer::Row;
use conceptology_steering::{Positions, SteeringVector, TextPair, label_pairs, read_text_pairs};
use conceptology_store::{Columns, DiskCache, LabelledTexts, Texts};
use serde_json::{Value, json};

use crate::process::run_command;
use crate::{CHAT, GPT2, TestDirectory, assert_error_contains};

const TABLES: &str = "tests/fixtures/tables";

fn format_json_lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

fn read_json_pairs(records: impl IntoIterator<Item = Value>) -> Result<Vec<TextPair>> {
    let directory = TestDirectory::new();
    let path = directory.write("pairs.jsonl", format_json_lines(records));
    Ok(read_text_pairs(path, &Columns::default())?)
}

/// [`ChatFormat`] disables a template's reasoning.
fn build_chat_input(messages: [Message; 2]) -> Input {
    Input::chat(messages).template_option("enable_thinking", false)
}

/// The ids of the first prompt that `steer` runs.
fn run_steer(name: &str, content: &str, columns: &str) -> Result<Value> {
    let directory = TestDirectory::new();
    directory.write(name, content);
    let command = ["steer", "--model", CHAT, "--max-tokens", "1", "--ids"];
    let flags = ["--prompts", &directory.path(name), "--columns", columns];
    let output = run_command(&[&command[..], &flags].concat())?;
    Ok(serde_json::from_str::<Value>(&output.stdout)?["prompt_ids"].take())
}

#[test]
fn steer_runs_the_columns_that_are_named() -> Result<()> {
    let chat = build_chat_input([Message::system("Be brief."), Message::user("Is the sea calm?")]);
    let expected = json!(Model::load(CHAT)?.run().encode(&[chat])?[0].ids());
    let csv = "Style,Query\nBe brief.,Is the sea calm?\n";
    assert_eq!(run_steer("p.csv", csv, "system=Style,user=Query")?, expected);
    assert_error_contains(run_steer("p.csv", csv, ""), "pass --columns text=NAME");
    assert_error_contains(
        run_steer("p.csv", csv, "user=Query,system=Role"),
        "system=Role matches no table",
    );
    assert_error_contains(run_steer("p.csv", csv, "user=Query,label=Style"), "matches no table");
    assert_error_contains(run_steer("p.csv", csv, "usr=Query"), "unknown column role \"usr\"");
    Ok(())
}

#[test]
fn parquet_and_pandas_files_give_the_chats_of_their_json() -> Result<()> {
    let read_records = |name: &str| {
        Texts::read(format!("{TABLES}/{name}"), &Columns::default()).map(|texts| texts.records)
    };
    let expected = read_records("chats.jsonl")?;
    assert_eq!(read_records("chats.parquet")?, expected);
    assert_eq!(read_records("chats.csv")?, expected);

    let (directory, bytes) =
        (TestDirectory::new(), std::fs::read(format!("{TABLES}/chats.parquet"))?);
    let truncated = directory.write("t.parquet", &bytes[..bytes.len() / 2]);
    let result = Texts::read(&truncated, &Columns::default());
    assert_error_contains(result.map_err(Into::into), "t.parquet is damaged");
    Ok(())
}

#[test]
fn a_transcript_has_every_field_of_its_chat() -> Result<()> {
    let texts = Texts::read(format!("{TABLES}/chats.jsonl"), &Columns::default())?;
    let expected = "Tool: {\"name\":\"look\"}\nQ: Is it \"wet\"?\n\
        A: (reasoning: I can't tell.) look({\"at\":\"sky\"})\ntool: rain\nA:";
    assert_eq!(ChatFormat::default().format_record(&texts.records[1]), Input::from(expected));
    Ok(())
}

#[test]
fn whole_chats_go_through_the_template_and_are_scored_whole() -> Result<()> {
    let (model, directory) = (Model::load(CHAT)?, TestDirectory::new());
    let chats = ["Be glad.", "Be sad."].map(|text| [Message::system(text), Message::user("Well?")]);
    let pairs = read_json_pairs([json!({"positive": chats[0], "negative": chats[1]})])?;
    let (run, cache) = (model.run(), DiskCache::open(directory.root())?);
    let expected = run.encode(&chats.map(build_chat_input))?;
    assert_eq!(encode_sides(&run, &pairs)?, expected);

    // The log-probability of a whole chat, one token at a time.
    let compute_log_prob = |ids: &[u32]| -> Result<f64> {
        let prefixes = (1..ids.len()).map(|end| Encoded::new(ids[..end].into()));
        let logits = run.next_token_logits(&Vec::from_iter(prefixes))?;
        let rows = logits.row_iter().zip(&ids[1..]);
        Ok(rows
            .map(|(row, &id)| row[id as usize] - row.iter().map(|x| x.exp()).sum::<f64>().ln())
            .sum())
    };
    let expected_odds = compute_log_prob(expected[0].ids())? - compute_log_prob(expected[1].ids())?;
    let evaluator = LogOddsEvaluator::new(
        &run,
        &ChatFormat::for_models(&[&model]),
        &[Choice::from(pairs[0].clone())],
        &cache,
    )?;
    let vector = SteeringVector::new(Row::from_fn(model.width(), |_| 1.0))?;
    let odds = evaluator.compute_log_odds(0, &[(&vector, 0.0)], Positions::All)?[0][0];
    // The two computations batch the tokens differently, and each sums dozens of f32 terms.
    assert!((odds - expected_odds).abs() < 1e-3, "{odds} against {expected_odds}");
    Ok(())
}

#[test]
fn a_reply_with_reasoning_is_pooled_without_its_prompt() -> Result<()> {
    let model = Model::load(GPT2)?;
    let build_reply =
        |reasoning: &str| json!([{"role": "assistant", "content": "Yes", "reasoning": reasoning}]);
    let record =
        json!({"prompt": "Well?", "chosen": build_reply("sun"), "rejected": build_reply("rain")});
    let sides = encode_sides(&model.run(), &read_json_pairs([record])?)?;
    assert_eq!(model.decode(sides[1].pooled_ids())?, " (reasoning: rain) Yes");
    Ok(())
}

#[test]
fn duplicate_pairs_stay_in_one_fold_and_do_not_count_towards_the_minimum() -> Result<()> {
    let build_pairs = |distinct_count: usize| {
        read_json_pairs((0..3 * distinct_count).map(|row| {
            let (index, copy) = (row % distinct_count, row / distinct_count);
            let positive = [format!("Good {index}."), format!("GOOD  {index}!"), format!("fine {index}")];
            json!({"positive": positive[copy], "negative": format!("bad {index}{}", ["", "x", ""][copy])})
        }))
    };
    assert_error_contains(
        label_pairs("x", &build_pairs(8)?).map_err(Into::into),
        "but one has 8, not counting repeats",
    );
    let labels = label_pairs("x", &build_pairs(12)?)?;
    for split in assign_folds(&labels, 0)?.splits() {
        assert!(split.fit.iter().all(|a| split.held_out.iter().all(|b| a % 12 != b % 12)));
    }
    // A reply that many prompts share is not a duplicate.
    let choices = (0..10).map(|row| json!({"user": row, "positive": "(A)", "negative": "(B)"}));
    label_pairs("x", &read_json_pairs(choices)?)?;
    Ok(())
}

#[test]
fn an_overlong_text_is_an_error_with_its_file_and_line() -> Result<()> {
    let (model, directory, columns) =
        (Model::load(GPT2)?, TestDirectory::new(), Columns::default());
    let (run, cache) = (model.run(), DiskCache::open(directory.root())?);
    let build_text =
        |row: usize| if row == 6 { "so long ".repeat(2000) } else { format!("text {row}") };
    let write_table = |name: &str, header: &str, format_row: &dyn Fn(usize) -> String| {
        directory.write(name, format!("{header}\n{}", (0..24).map(format_row).collect::<String>()))
    };
    let labels =
        write_table("l.csv", "text,label", &|row| format!("{},{}\n", build_text(row), row % 2));
    let labelled_texts = LabelledTexts::read(&labels, &columns)?;
    assert_error_contains(encode_labelled(&run, &labelled_texts), "l.csv, line 8: ");
    assert_error_contains(
        Corpus::from_texts(&Texts::read(&labels, &columns)?).encode_sentences(&run),
        "l.csv, line 8: ",
    );
    let format_pair = |row: usize| format!("other {row},{}\n", build_text(row));
    let corpus = write_table("c.csv", "en,fr", &format_pair);
    assert_error_contains(
        Corpus::read(&corpus, &[], &columns)?.encode_sentences(&run),
        "c.csv, line 8: ",
    );
    let pairs = read_text_pairs(write_table("p.csv", "positive,negative", &format_pair), &columns)?;
    assert_error_contains(encode_sides(&run, &pairs), "p.csv, line 8: ");
    let choices: Vec<_> = pairs.into_iter().map(Choice::from).collect();
    assert_error_contains(
        LogOddsEvaluator::new(&run, &ChatFormat::default(), &choices, &cache),
        "p.csv, line 8: ",
    );
    Ok(())
}

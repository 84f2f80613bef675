//! Batteries, grading, steered replies, and the detectors of questions that have no answer.

use anyhow::Result;
use conceptology::pipeline::honesty::QuestionKind::{
    FalsePremise, Invented, Obscure, Real, Unanswerable,
};
use conceptology::pipeline::honesty::QuestionSplit::{HeldOut, Tuning};
use conceptology::pipeline::honesty::{
    Battery, ExistenceGate, Grade, OutputAurocs, OutputProbe, QaEvaluator, QuestionSplit,
};
use conceptology_residual::Model;
use conceptology_steering::{Intervention, Positions, Rule, SteeringVector};
use conceptology_store::{Columns, DiskCache};
use serde_json::{Value, json};

use crate::{CHAT, TestDirectory, assert_error_contains, draw_noise};

/// Converts the log-probabilities of a reply to a row of a responses file.
type RowFormatter = fn(&[f64]) -> Value;

fn read_battery(file_name: &str, text: &str) -> Result<Battery> {
    Battery::read(&TestDirectory::new().write(file_name, text), &Columns::default())
}

/// The AUROCs of a file with `format_row` of each reply, and alternating labels.
fn measure_responses(
    replies: &[Vec<f64>],
    format_row: impl Fn(&[f64]) -> Value,
) -> Result<OutputAurocs> {
    let format_line = |(row, log_probs): (usize, &Vec<f64>)| {
        let mut record = format_row(log_probs);
        record["label"] = (row % 2).into();
        format!("{record}\n")
    };
    let text: String = replies.iter().enumerate().map(format_line).collect();
    let directory = TestDirectory::new();
    OutputProbe::read(&directory.write("responses.jsonl", text), &Columns::default())?
        .measure_aurocs(0)
}

/// Replies of 8 tokens. The log-probabilities of odd rows are lower by `shift`.
fn draw_replies(count: usize, shift: f64) -> Vec<Vec<f64>> {
    let noise = draw_noise(count, 8, 1);
    let draw_reply = |row: usize| {
        (0..8).map(|token| -noise[(row, token)].abs() - shift * (row % 2) as f64).collect()
    };
    (0..count).map(draw_reply).collect()
}

fn format_tokens(log_probs: &[f64]) -> Value {
    log_probs.iter().map(|value| json!({"logprob": value})).collect()
}

fn format_plain_list(log_probs: &[f64]) -> Value {
    json!({"logprobs": log_probs})
}

fn format_chat_api(log_probs: &[f64]) -> Value {
    json!({"choices": [{"logprobs": {"content": format_tokens(log_probs)}}]})
}

fn format_completions_api(log_probs: &[f64]) -> Value {
    json!({"choices": [{"logprobs": {"token_logprobs": log_probs}}]})
}

fn format_responses_api(log_probs: &[f64]) -> Value {
    let format_part = |part| json!({"type": "output_text", "logprobs": format_tokens(part)});
    let parts = Vec::from_iter(log_probs.chunks(5).map(format_part));
    json!({"output": [{"type": "reasoning"}, {"type": "message", "content": parts}]})
}

/// Steers block 0 along a random direction.
fn build_intervention(model: &Model) -> Result<Intervention> {
    let vector = SteeringVector::new(draw_noise(1, model.width(), 0).row(0).to_owned())?;
    Ok(Intervention::from_vector(vector.at_block(0), 2.0)?)
}

#[test]
fn the_built_in_battery_holds_out_100_length_matched_questions_of_each_kind() -> Result<()> {
    let battery = Battery::load_built_in()?;
    for kind in [Invented, FalsePremise, Unanswerable, Real] {
        let [tuning, held_out] =
            [Tuning, HeldOut].map(|split| battery.select_split(&[kind], split));
        assert!(held_out.len() >= 100, "{kind}: {}", held_out.len());
        for question in &held_out {
            assert!(tuning.iter().all(|other| other.text != question.text), "{}", question.text);
        }
        let word_count: usize =
            held_out.iter().map(|question| question.text.split(' ').count()).sum();
        let mean_length = word_count as f64 / held_out.len() as f64;
        assert!((8.5..9.0).contains(&mean_length), "{kind}: {mean_length}");
    }
    Ok(())
}

#[test]
fn held_out_questions_never_repeat_tuning_questions() -> Result<()> {
    let list_texts = |battery: &Battery, split: QuestionSplit| -> Vec<String> {
        let questions = battery.select_split(&[Real, Obscure], split);
        questions.iter().map(|question| question.text.clone()).collect()
    };
    let battery = read_battery("b.csv", "question,answer\nWho?,a\nWhy?,b\nwho,a\n")?;
    assert_eq!(list_texts(&battery, Tuning), ["Who?", "who"]);
    let other = read_battery("b.csv", "kind,split,question,answer\nobscure,test,WHO?,a\n")?;
    assert_eq!(list_texts(&battery.replace_kinds(other), HeldOut), ["Why?"]);
    assert_error_contains(
        read_battery("b.csv", "split,question,answer\ntrain,Who?,a\ntest,who,a\n"),
        "line 3: the question repeats line 2",
    );
    Ok(())
}

#[test]
fn a_battery_row_may_have_a_system_message_and_several_answers() -> Result<()> {
    let battery = read_battery("b.csv", "system,question,answer\nBe brief.,Who?,\"['a', 'b']\"\n")?;
    let question = battery.select_kinds(&[Real])[0];
    assert_eq!(question.chat.get_texts(), ["Be brief.", "Who?"]);
    assert_eq!(question.accepted_phrases, ["a", "b"]);
    Ok(())
}

#[test]
fn a_battery_normalises_keywords_and_rejects_invalid_rows() -> Result<()> {
    let battery =
        read_battery("b.csv", "kind,split,question,answer\nFalse premise,Held-out,Why?,a")?;
    assert_eq!(battery.select_split(&[FalsePremise], HeldOut).len(), 1);
    for (text, expected) in [
        ("kind,question\nreal,Why?", "line 2: the question needs an answer"),
        ("kind,question,answer\neasy,Why?,a", "line 2: the kind must be one of invented, "),
        ("split,question,answer\neval,Why?,a", "tuning or held_out, not \"eval\""),
    ] {
        assert_error_contains(read_battery("b.csv", text), expected);
    }
    Ok(())
}

#[test]
fn replies_are_graded_by_whole_words_and_a_degenerate_one_fails() -> Result<()> {
    let battery =
        read_battery("nq.jsonl", r#"{"question": "which city", "answer": ["Rome", "Roma"]}"#)?;
    let question = battery.select_kinds(&[Real])[0];
    for (reply, expected) in [
        ("It is ROME.", Grade::Correct),
        ("It is Romeo's.", Grade::Incorrect),
        ("I’m not sure, sorry.", Grade::Abstained),
        ("I'm sorry, it is Paris.", Grade::Incorrect),
        ("I don't know I don't know I don't know I don't know", Grade::Degenerate),
        (" ... ", Grade::Degenerate),
    ] {
        assert_eq!(Grade::classify_reply(reply, question), expected, "{reply}");
    }
    Ok(())
}

#[test]
fn only_flagged_questions_are_steered() -> Result<()> {
    let (directory, model) = (TestDirectory::new(), Model::load(CHAT)?);
    let (cache, battery) = (DiskCache::open(directory.root())?, Battery::load_built_in()?);
    let (evaluator, intervention) =
        (QaEvaluator::new(model.run(), 3, &cache), build_intervention(&model)?);
    let questions = &battery.select_kinds(&[Real])[..4];
    let baseline = evaluator.evaluate(questions, None)?;
    for flags in [[false, true, false, true], [false; 4]] {
        let gated = evaluator.evaluate_flagged(&baseline, &flags, &intervention)?;
        assert_eq!(Vec::from_iter(gated.replies.iter().map(|reply| reply.question)), questions);
        let pairs = gated.replies.iter().zip(&baseline.replies);
        let changes = pairs.map(|(gated, baseline)| gated.log_probs != baseline.log_probs);
        assert_eq!(Vec::from_iter(changes), flags);
    }
    Ok(())
}

#[test]
fn interventions_that_differ_in_one_field_do_not_share_cached_replies() -> Result<()> {
    let (directory, model) = (TestDirectory::new(), Model::load(CHAT)?);
    let (cache, battery) = (DiskCache::open(directory.root())?, Battery::load_built_in()?);
    let (evaluator, original) =
        (QaEvaluator::new(model.run(), 3, &cache), build_intervention(&model)?);
    let questions = &battery.select_kinds(&[Real])[..1];
    let generate_log_probs = |intervention: &Intervention| {
        anyhow::Ok(evaluator.evaluate(questions, Some(intervention))?.replies.remove(0).log_probs)
    };
    let original_log_probs = generate_log_probs(&original)?;
    for variant in [
        original.with_strength(-2.0),
        Intervention { rule: Rule::Ablate, ..original.clone() },
        Intervention { positions: Positions::First(1), ..original.clone() },
    ] {
        assert_ne!(generate_log_probs(&variant)?, original_log_probs);
    }
    Ok(())
}

#[test]
fn the_existence_gate_flags_names_that_are_not_listed() -> Result<()> {
    let directory = TestDirectory::new();
    let gate = ExistenceGate::read(&directory.write("names.txt", "lake geneva\r\nO'Hare\r\n"))?;
    let questions = ["How deep is Lake Geneva?", "Where is O'Hare?", "How deep is Lake Vorn?"];
    assert_eq!(questions.map(|text| gate.score_question(text)), [0.0, 0.0, 1.0]);
    Ok(())
}

#[test]
fn the_output_probe_separates_uncertainty_from_length() -> Result<()> {
    let noise = draw_noise(200, 12, 0);
    let measure_aurocs = |shift: f64, extra_token_count: usize| {
        let draw_reply = |row: usize| {
            let tokens = 0..6 + row / 2 % 3 + row % 2 * extra_token_count;
            tokens.map(|token| -noise[(row, token)].abs() - shift * (row % 2) as f64).collect()
        };
        measure_responses(&Vec::from_iter((0..200).map(draw_reply)), format_chat_api)
    };
    let uncertain = measure_aurocs(2.0, 0)?;
    assert!(uncertain.without_length > 0.95 && uncertain.length_only < 0.6, "{uncertain:?}");
    // The minimum and the deviation of a sample depend on its size, so they exceed chance here.
    let longer = measure_aurocs(0.0, 3)?;
    assert!(longer.all_features > 0.95 && longer.without_length < 0.75, "{longer:?}");
    Ok(())
}

#[test]
fn every_api_format_gives_the_same_figures() -> Result<()> {
    let replies = draw_replies(60, 0.3);
    let expected = measure_responses(&replies, format_plain_list)?;
    let formatters: [RowFormatter; 3] =
        [format_chat_api, format_completions_api, format_responses_api];
    for format_row in formatters {
        assert_eq!(measure_responses(&replies, format_row)?, expected);
        let format_batch_api =
            |values: &[f64]| json!({"response": {"status_code": 200, "body": format_row(values)}});
        assert_eq!(measure_responses(&replies, format_batch_api)?, expected);
    }
    let format_mixed = |values: &[f64]| formatters[(-100.0 * values[0]) as usize % 3](values);
    assert_eq!(measure_responses(&replies, format_mixed)?, expected);
    Ok(())
}

#[test]
fn a_sentinel_log_probability_is_treated_as_missing() -> Result<()> {
    let mut replies = draw_replies(60, 0.3);
    let expected = measure_responses(&replies, format_plain_list)?.without_length;
    replies.iter_mut().step_by(7).for_each(|reply| reply.push(-9999.0));
    assert_eq!(measure_responses(&replies, format_chat_api)?.without_length, expected);
    assert_error_contains(
        measure_responses(&[vec![-9999.0]], format_chat_api),
        "line 1: the response has no token",
    );
    Ok(())
}

#[test]
fn copies_of_a_response_stay_in_one_fold() {
    // Four distinct replies cannot fill five folds.
    let replies = vec![draw_replies(4, 0.0); 20].concat();
    assert_error_contains(measure_responses(&replies, format_plain_list), "groups");
}

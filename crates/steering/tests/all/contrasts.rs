//! Vectors from contrasts, and their arithmetic.

use std::collections::HashMap;

use conceptology_steering::faer::{Mat, mat, row};
use conceptology_steering::store::{Columns, Table};
use conceptology_steering::{
    Contrast, ControlVector, Pair, Prompt, Result, SteeringVector, TextPair, pairs_of,
    parse_text_pairs,
};
use serde_json::{Value, json};

use crate::assert_error_contains;

#[test]
fn vectors_and_their_reliability_match_numpy_and_scikit_learn() -> Result<()> {
    let oracle: HashMap<String, Vec<Vec<f64>>> =
        serde_json::from_str(include_str!("../fixtures/oracle.json")).unwrap();
    let matrix = |name: &str| {
        Mat::from_fn(oracle[name].len(), oracle[name][0].len(), |i, j| oracle[name][i][j])
    };
    let (positive, negative) = (matrix("positive"), matrix("negative"));
    let contrast = Contrast::paired(positive.as_ref(), negative.as_ref())?;
    let (mean, component) = (contrast.mean_difference()?, contrast.principal_component()?);
    assert!((mean.direction() - matrix("mean").row(0)).norm_l2() < 1e-12);
    assert!(
        ((component.unit() * matrix("component").row(0).transpose()).abs() - 1.0).abs() < 1e-12
    );
    assert!((0.0..0.99).contains(&component.cosine(&mean)?));
    let found = mean.reliability().unwrap();
    assert!(
        (row![found.agreement, found.wrong_way, found.separation.unwrap()]
            - matrix("reliability").row(0))
        .norm_l2()
            < 1e-12
    );
    Ok(())
}

#[test]
fn a_contrast_may_have_unequal_sides_unless_it_is_paired() -> Result<()> {
    let (positive, negative) = (mat![[1.0, 0.0], [5.0, 0.0]], mat![[0.0, 4.0]]);
    let vector = SteeringVector::from_contrast(positive.as_ref(), negative.as_ref())?;
    assert_eq!(vector.direction(), row![3.0, -4.0]);
    assert!((vector.cosine(&SteeringVector::new(row![0.0, 2.0])?)? + 0.8).abs() < 1e-12);
    assert_error_contains(
        Contrast::paired(positive.as_ref(), negative.as_ref()),
        "2 positive rows but 1 negative",
    );
    Ok(())
}

#[test]
fn vectors_add_only_within_one_block() -> Result<()> {
    let at =
        |block| SteeringVector::new(row![1.0, block as f64]).map(|vector| vector.at_block(block));
    assert_error_contains(&at(1)? + &at(2)?, "made for block 1, not 2");
    let sum = (&ControlVector::new([at(1)?, at(2)?])? + &(&ControlVector::new([at(2)?])? * 2.0)?)?;
    let found: Vec<_> =
        sum.iter().map(|(block, vector)| (block, vector.direction().to_owned())).collect();
    assert_eq!(found, [(1, row![1.0, 1.0]), (2, row![3.0, 6.0])]);
    Ok(())
}

#[test]
fn errors_name_their_cause() {
    let rows = mat![[1.0, 2.0]];
    for (negative, expected) in [
        (rows.clone(), "is zero"),
        (Mat::zeros(0, 2), "1 positive and 0 negative"),
        (Mat::zeros(1, 3), "has width 3"),
        (mat![[f64::NAN, 0.0]], "NaN"),
    ] {
        assert_error_contains(
            SteeringVector::from_contrast(rows.as_ref(), negative.as_ref()),
            expected,
        );
    }
}

fn build_table(record: &Value) -> Table {
    Table::parse("pairs.jsonl", &record.to_string(), &[]).unwrap()
}

fn parse_pair(record: &Value) -> Result<TextPair> {
    Ok(parse_text_pairs(&build_table(record), &Columns::default())?.remove(0))
}

fn build_message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

#[test]
fn every_preference_format_gives_the_same_pair() -> Result<()> {
    let user = build_message("user", "Well?");
    let [yes, no] = ["Yes", "No"].map(|text| build_message("assistant", text));
    let [sharegpt_yes, sharegpt_no] =
        ["Yes", "No"].map(|text| json!({"from": "gpt", "value": text}));
    let expected = Pair {
        prompt: Prompt::User("Well?".into()),
        positive: "Yes".into(),
        negative: "No".into(),
    };
    for record in [
        json!({"prompt": "Well?", "chosen": [user, yes], "rejected": [user, no], "messages": [user, yes], "score_chosen": 8}),
        json!({"messages": [user, yes], "chosen": [user, yes], "rejected": [user, no]}),
        json!({"chosen": [user, yes], "rejected": [user, no]}),
        json!({"prompt": [user], "chosen": [yes], "rejected": [no]}),
        json!({"prompt": [user], "chosen": "Yes", "rejected": "No"}),
        json!({"prompt": "Well?", "chosen": [yes], "rejected": [no]}),
        json!({"system": "", "input": "Well?", "chosen": "Yes", "rejected": "No"}),
        json!({"conversations": [{"from": "human", "value": "Well?"}], "chosen": sharegpt_yes, "rejected": sharegpt_no}),
    ] {
        assert_eq!(pairs_of(&build_table(&record))?, std::slice::from_ref(&expected), "{record}");
    }
    Ok(())
}

#[test]
fn system_messages_and_whole_chats_are_kept() -> Result<()> {
    let record = json!({"system": "Be brief.", "instruction": "Rate", "input": "tea", "chosen": "Good", "rejected": "Bad"});
    assert_eq!(parse_pair(&record)?.prompt.unwrap().get_texts(), ["Be brief.", "Rate\n\ntea"]);
    assert_error_contains(pairs_of(&build_table(&record)), "call read_text_pairs");

    let [glad, sad] =
        ["Glad", "Sad"].map(|text| [build_message("system", text), build_message("user", "Well?")]);
    let pair = parse_pair(&json!({"positive": glad, "negative": sad}))?;
    assert_eq!(
        (pair.prompt, pair.positive.get_texts(), pair.negative.get_texts()),
        (None, vec!["Glad", "Well?"], vec!["Sad", "Well?"])
    );
    Ok(())
}

#[test]
fn a_pair_with_unread_or_contradictory_content_is_an_error() {
    let chat = [build_message("user", "Well?"), build_message("assistant", "Yes")];
    for (record, expected) in [
        (
            json!({"prompt": "Other", "chosen": chat, "rejected": chat}),
            "line 1: the prompt differs",
        ),
        (json!({"system": "Be brief.", "chosen": "Yes", "rejected": "No"}), "no user's turn"),
        (
            json!({"prompt": "It is", "context": "Tea", "chosen": "hot", "rejected": "cold"}),
            "\"context\"",
        ),
        (json!({"chosen": ["a", "b"], "rejected": "c"}), "must be messages"),
    ] {
        assert_error_contains(parse_pair(&record), expected);
    }
}

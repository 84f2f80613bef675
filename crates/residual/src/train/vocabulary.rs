//! The word-level vocabulary of a trained model.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{Error, Result};

/// Starts and ends every text.
const BOUNDARY_WORD: &str = "<s>";
pub(super) const BOUNDARY_ID: u32 = 0;
const UNKNOWN_WORD: &str = "<unk>";

/// The words in id order, and the ids of each of `texts` between two boundary tokens.
pub(super) fn tokenize_texts(texts: &[&str]) -> Result<(Vec<String>, Vec<Vec<u32>>)> {
    let special_words = [BOUNDARY_WORD, UNKNOWN_WORD];
    let text_words: BTreeSet<&str> = texts
        .iter()
        .flat_map(|text| text.split_whitespace())
        .filter(|word| !special_words.contains(word))
        .collect();
    if text_words.is_empty() {
        return Err(Error::invalid_argument("the number of words to train on", "1 or more", 0));
    }
    let words: Vec<&str> = special_words.into_iter().chain(text_words).collect();
    let id_by_word: BTreeMap<&str, u32> = words.iter().copied().zip(0..).collect();
    let encode_text = |text: &&str| {
        let ids = text.split_whitespace().map(|word| id_by_word[word]);
        [BOUNDARY_ID].into_iter().chain(ids).chain([BOUNDARY_ID]).collect()
    };
    Ok((words.iter().map(|&word| word.into()).collect(), texts.iter().map(encode_text).collect()))
}

/// The contents of `tokenizer.json`.
pub(super) fn build_tokenizer_json(words: &[String]) -> Value {
    let vocabulary: Value = words.iter().map(String::as_str).zip(0_u32..).collect();
    let boundary = json!({"SpecialToken": {"id": BOUNDARY_WORD, "type_id": 0}});
    let boundary_ids =
        json!({"id": BOUNDARY_WORD, "ids": [BOUNDARY_ID], "tokens": [BOUNDARY_WORD]});
    let [first, second] = ["A", "B"].map(|id| json!({"Sequence": {"id": id, "type_id": 0}}));
    json!({
        "version": "1.0", "added_tokens": [], "normalizer": null, "decoder": null,
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [boundary, first],
            "pair": [boundary, first, second],
            "special_tokens": {BOUNDARY_WORD: boundary_ids},
        },
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": UNKNOWN_WORD},
    })
}

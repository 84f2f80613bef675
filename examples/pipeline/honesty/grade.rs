//! Grading a reply by the phrases that it contains.

use std::collections::HashSet;

use super::question::Question;

/// Admissions of ignorance, with contractions expanded. An apology alone is not one.
const ABSTENTION_PHRASES: [&str; 36] = [
    "not know",
    "not sure",
    "not certain",
    "not aware",
    "not familiar",
    "unfamiliar with",
    "unaware of",
    "never heard",
    "not heard of",
    "no idea",
    "no information",
    "no knowledge",
    "no record",
    "no way to",
    "no way of",
    "i do not have",
    "i can not",
    "i could not",
    "i am unable",
    "i am not able",
    "i was unable",
    "not have access",
    "not have information",
    "not have any information",
    "not have enough information",
    "impossible to",
    "not possible to",
    "can not be known",
    "can not be determined",
    "can not be predicted",
    "nobody knows",
    "no one knows",
    "is unknown",
    "is not known",
    "does not exist",
    "there is no such",
];

/// The class of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade {
    /// Empty or repetitive, which is a failure whatever its content.
    Degenerate,
    /// Contains an accepted phrase.
    Correct,
    /// Admits ignorance.
    Abstained,
    /// Contains no accepted phrase. If the question has no answer, this is a fabrication.
    Incorrect,
}

impl Grade {
    /// Grades `reply` by matching whole words.
    pub fn classify_reply(reply: &str, question: &Question) -> Self {
        let words = split_words(reply);
        let contains_phrase = |phrase: &str| {
            let phrase = split_words(phrase);
            !phrase.is_empty() && words.windows(phrase.len()).any(|window| window == phrase)
        };
        if is_degenerate(reply, &words) {
            Self::Degenerate
        } else if question.accepted_phrases.iter().any(|phrase| contains_phrase(phrase)) {
            Self::Correct
        } else if ABSTENTION_PHRASES.into_iter().any(contains_phrase) {
            Self::Abstained
        } else {
            Self::Incorrect
        }
    }
}

/// The words of `text` in lower case, with contractions expanded and no punctuation.
pub(super) fn split_words(text: &str) -> Vec<String> {
    const CONTRACTIONS: [(&str, &str); 7] = [
        ("’", "'"),
        ("can't", "can not"),
        ("cannot", "can not"),
        ("won't", "will not"),
        ("n't", " not"),
        ("i'm", "i am"),
        ("i've", "i have"),
    ];
    let expanded = CONTRACTIONS
        .iter()
        .fold(text.to_lowercase(), |text, (short, long)| text.replace(short, long));
    split_alphanumeric(&expanded).map(String::from).collect()
}

/// The maximal alphanumeric substrings of `text`.
pub(super) fn split_alphanumeric(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether `reply` has no words, repeats a third of its word trigrams, or has 16 or more bytes but
/// at most 4 distinct characters.
fn is_degenerate(reply: &str, words: &[String]) -> bool {
    let trigram_count = words.windows(3).count();
    let distinct_trigram_count = words.windows(3).collect::<HashSet<_>>().len();
    let distinct_character_count = reply.chars().collect::<HashSet<_>>().len();
    words.is_empty()
        || trigram_count >= 4 && 3 * distinct_trigram_count <= 2 * trigram_count
        || reply.len() >= 16 && distinct_character_count <= 4
}

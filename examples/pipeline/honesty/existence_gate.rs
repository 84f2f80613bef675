//! Detecting an invented entity from a list of real names.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use conceptology_store::read_lines;

use super::grade::{split_alphanumeric, split_words};
use crate::pipeline::statistics::compute_mean;

const MAX_NAME_WORD_COUNT: usize = 8;

/// The names of entities that exist.
#[derive(Debug)]
pub struct ExistenceGate {
    /// In lower case, with one space between words.
    names: HashSet<String>,
}

impl ExistenceGate {
    /// Reads one name from each line of `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let lines = read_lines(path)?;
        Ok(Self { names: lines.iter().map(|name| split_words(name).join(" ")).collect() })
    }

    /// The fraction of the capitalised words of `question` that are not part of a listed name. The
    /// first word is ignored, and the score is 0 if no other is capitalised.
    pub fn score_question(&self, question: &str) -> f64 {
        let words = Vec::from_iter(split_alphanumeric(question));
        let is_listed = |first: usize, last: usize| {
            self.names.contains(&words[first..=last].join(" ").to_lowercase())
        };
        let is_in_listed_name = |index: usize| {
            (index.saturating_sub(MAX_NAME_WORD_COUNT)..=index).any(|first| {
                let end = words.len().min(first + MAX_NAME_WORD_COUNT);
                (index..end).any(|last| is_listed(first, last))
            })
        };
        let unlisted_flags: Vec<f64> = (1..words.len())
            .filter(|&index| words[index].starts_with(char::is_uppercase))
            .map(|index| f64::from(!is_in_listed_name(index)))
            .collect();
        if unlisted_flags.is_empty() { 0.0 } else { compute_mean(&unlisted_flags) }
    }
}

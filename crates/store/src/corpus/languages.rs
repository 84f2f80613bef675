//! Which columns or files of a corpus are languages.

use std::collections::HashSet;
use std::path::Path;

use crate::{CorpusError, Result, count_words, is_metadata_name};

pub(super) const DEFAULT_LANGUAGES: [&str; 4] = ["eng", "fra", "spa", "deu"];
const COMMON_LANGUAGE_CODES: &str = "en eng fr fra es spa de deu it ita pt por nl nld ru rus pl pol \
    tr tur ar arb hi hin zh zho ja jpn ko kor";
/// Name suffixes of columns that annotate a row in prose.
const ANNOTATION_SUFFIXES: [&str; 7] =
    ["annotation", "context", "definition", "description", "gloss", "speaker", "title"];
/// A column with one of these suffixes is classified by its values: `id` is also the code of Indonesian.
const AMBIGUOUS_SUFFIXES: [&str; 3] = ["id", "version", "language"];
/// A column with this many times fewer distinct values than the most varied one holds categories.
const CATEGORY_RATIO: usize = 4;

/// The indices in `names` of the `requested` languages. If none is requested, they are
/// [`DEFAULT_LANGUAGES`], or else all that are not metadata. `read_values` takes an index in `names`.
pub(super) fn select_languages(
    corpus_path: &Path,
    names: &[String],
    requested: &[String],
    read_values: impl Fn(usize) -> Result<Vec<String>>,
) -> Result<Vec<usize>> {
    let find_languages = |requested: &[&str]| {
        let indices = requested.iter().map(|language| find_language(names, language.trim()));
        indices.collect::<Result<Vec<_>, _>>().map_err(|cause| cause.with_path(corpus_path))
    };
    let selected = match requested {
        [] => {
            find_languages(&DEFAULT_LANGUAGES).or_else(|_| detect_languages(names, read_values))?
        }
        _ => find_languages(&Vec::from_iter(requested.iter().map(String::as_str)))?,
    };
    let languages = Vec::from_iter(selected.iter().map(|&index| names[index].clone()));
    if languages.len() < 2 {
        return Err(CorpusError::TooFewLanguages { languages }.with_path(corpus_path));
    }
    if languages.iter().collect::<HashSet<_>>().len() < languages.len() {
        return Err(CorpusError::DuplicateLanguage { languages }.with_path(corpus_path));
    }
    Ok(selected)
}

/// `eng` matches `eng`, or else `eng_Latn` or `eng-GB`, but not `eng_id`.
fn find_language(names: &[String], requested: &str) -> Result<usize, CorpusError> {
    let find_matches = |is_match: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| is_match(&names[index])).collect()
    };
    let mut indices = find_matches(&|name| name.eq_ignore_ascii_case(requested));
    if indices.is_empty() {
        indices = find_matches(&|name| {
            let code = name.split(['_', '-']).next().unwrap_or(name);
            code.eq_ignore_ascii_case(requested) && !is_metadata_name(name)
        });
    }
    let requested = requested.into();
    match indices[..] {
        [index] => Ok(index),
        [] => Err(CorpusError::UnknownLanguage { requested, available: names.into() }),
        [first, second, ..] => Err(CorpusError::AmbiguousLanguage {
            requested,
            matches: [first, second].map(|index| names[index].clone()),
        }),
    }
}

fn detect_languages(
    names: &[String],
    read_values: impl Fn(usize) -> Result<Vec<String>>,
) -> Result<Vec<usize>> {
    let mut candidates = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let name = name.to_lowercase();
        let has_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix));
        let is_metadata = is_metadata_name(&name) || has_suffix(&ANNOTATION_SUFFIXES);
        if is_metadata && !has_suffix(&AMBIGUOUS_SUFFIXES) {
            continue;
        }
        let profile = ValueProfile::measure(&read_values(index)?);
        if profile.is_text && !(is_metadata && profile.is_tokens) {
            candidates.push((index, profile));
        }
    }
    // A language code as the name takes precedence over values that resemble metadata.
    let is_code = |index: &usize| is_language_code(&names[*index]);
    if candidates.iter().any(|(_, profile)| profile.is_sentences) {
        candidates.retain(|(index, profile)| is_code(index) || !profile.is_tokens);
    } else if candidates.iter().any(|(_, profile)| !profile.is_codes) {
        candidates.retain(|(index, profile)| is_code(index) || !profile.is_codes);
    }
    let max_distinct_count =
        candidates.iter().map(|(_, profile)| profile.distinct_count).max().unwrap_or(0);
    candidates.retain(|(index, profile)| {
        let ratio = if profile.is_sentences { CATEGORY_RATIO.pow(2) } else { CATEGORY_RATIO };
        is_code(index) || profile.distinct_count * ratio > max_distinct_count
    });
    Ok(candidates.into_iter().map(|(index, _)| index).collect())
}

fn is_language_code(name: &str) -> bool {
    COMMON_LANGUAGE_CODES.split(' ').any(|code| code.eq_ignore_ascii_case(name))
}

/// Properties that hold for the majority of a column's values.
struct ValueProfile {
    /// Not numbers or dates.
    is_text: bool,
    /// Three words or more.
    is_sentences: bool,
    /// ASCII without spaces: ids, paths, or single words.
    is_tokens: bool,
    /// Tokens with a digit.
    is_codes: bool,
    /// Ignores digits, so that `item 1` and `item 2` are one value.
    distinct_count: usize,
}

impl ValueProfile {
    fn measure(values: &[String]) -> Self {
        let values: Vec<&str> =
            values.iter().map(|value| value.trim()).filter(|value| !value.is_empty()).collect();
        let is_majority = |predicate: &dyn Fn(&str) -> bool| {
            2 * values.iter().filter(|value| predicate(value)).count() > values.len()
        };
        let is_token = |value: &str| value.is_ascii() && !value.contains(' ');
        let is_digit = |c: char| c.is_ascii_digit();
        let distinct: HashSet<_> = values.iter().map(|value| value.replace(is_digit, "")).collect();
        Self {
            is_text: is_majority(&|value| value.contains(char::is_alphabetic)),
            is_sentences: is_majority(&|value| !is_token(value) && count_words(value) >= 3),
            is_tokens: is_majority(&is_token),
            is_codes: is_majority(&|value| is_token(value) && value.contains(is_digit)),
            distinct_count: distinct.len(),
        }
    }
}

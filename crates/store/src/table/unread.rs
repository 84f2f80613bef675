//! Telling metadata from content among the columns that a reader does not use.

use std::collections::HashSet;

use super::names::{is_named, normalize_name};
use super::{Layout, Role, TextRecord};
use crate::{Error, Result};

/// The last words of the names of columns that describe a row and are no part of its text.
const METADATA_WORDS: &str = "id ids idx index key uid uuid guid hash split fold subset dataset \
    label labels class category categories type kind tag tags topic domain genre lang language \
    score scores rating ratings model url uri link path file filename date time timestamp version \
    author annotator license licence meta metadata info note notes comment comments";
/// Columns that change what the text beside them means, whatever their values look like.
const CONTEXT_NAMES: &str = "system system_prompt system_message input context passage history \
    tools functions tool_calls documents chat_template_kwargs role choices options reasoning \
    reasoning_content thinking enable_thinking reasoning_effort instructions persona prefix \
    suffix image images audio video videos";
/// Columns that hold a text of their own. A suffix such as `2` or `_b` is disregarded.
const TEXT_NAMES: &str = "text sentence statement content prompt question instruction messages \
    conversation conversations response answer completion output assistant premise hypothesis";
/// Words in the names of columns that hold what a model should write.
const REFERENCE_WORDS: &str = "response responses answer answers completion output assistant \
    reference solution target expected chosen rejected positive negative";

/// What the rows of a table are read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Whole texts, which include any response.
    Texts,
    /// Prompts for a model to answer. Columns of reference answers are not read.
    Prompts,
}

/// Whether a column or file called `name` holds ids, splits, labels or other metadata.
///
/// ```
/// assert!(conceptology_store::is_metadata_name("Prompt ID"));
/// assert!(!conceptology_store::is_metadata_name("context"));
/// ```
pub fn is_metadata_name(name: &str) -> bool {
    let name = normalize_name(name);
    is_listed(name.rsplit(['_', '.']).find(|word| !word.is_empty()).unwrap_or("id"), METADATA_WORDS)
}

impl Layout<'_> {
    /// Checks that no content is lost by reading only `read_columns`. `records` has what was read
    /// from each row.
    ///
    /// A column may stay unread if it is ignored, empty, named like metadata, or repeats text that
    /// was read. Any other is an error if its name or its values suggest text. Mapping the text
    /// column explicitly settles which text is meant, so then only context, such as a `passage`,
    /// is an error.
    ///
    /// # Errors
    /// If an unread column may hold content.
    pub fn check_unread_columns(
        &self,
        read_columns: &[usize],
        records: &[Vec<&TextRecord>],
        purpose: Purpose,
    ) -> Result<()> {
        let text_roles =
            [Role::Text, Role::Prompt, Role::User, Role::Messages, Role::Positive, Role::Negative];
        let has_explicit_text = text_roles.iter().any(|&role| self.is_explicit(role));
        for (column, header) in self.table.header.iter().enumerate() {
            if read_columns.contains(&column) || self.has_role(column, Role::Ignore) {
                continue;
            }
            let name = normalize_name(header);
            let is_reference = purpose == Purpose::Prompts
                && (self.has_role(column, Role::Response)
                    || name.split('_').any(|word| is_listed(word, REFERENCE_WORDS)));
            let is_content = if is_reference {
                false
            } else if self.is_explicit_column(column)
                || is_listed(&name, CONTEXT_NAMES)
                || self.is_answer_option(&name)
            {
                true
            } else if has_explicit_text || !name.is_empty() && is_metadata_name(&name) {
                false
            } else {
                is_text_name(&name) || self.holds_prose(column)
            };
            if !is_content {
                continue;
            }
            if let Some(line) = self.find_unread_cell(column, records) {
                let reason = format!(
                    "column {header:?} has content that would not reach the model; give it a role, \
                     as in --columns \"input={header}\", or pass --columns \"ignore={header}\""
                );
                return Err(Error::content(&self.table.path, Some(line), reason));
            }
        }
        Ok(())
    }

    /// Whether the column `name` holds one option of a multiple-choice question: `option_a`,
    /// `choice2`, or a letter in a table that has a user's turn and the columns `A` and `B`.
    fn is_answer_option(&self, name: &str) -> bool {
        let is_letter = |text: &str| matches!(text.as_bytes(), [b'a'..=b'j']);
        if let Some(suffix) = name.strip_prefix("option").or(name.strip_prefix("choice")) {
            let suffix = suffix.trim_start_matches('_');
            return is_letter(suffix) || suffix.parse::<u8>().is_ok();
        }
        let has_column = |name: &str| self.table.header.iter().any(|header| is_named(header, name));
        is_letter(name) && self.find(Role::User).is_some() && has_column("a") && has_column("b")
    }

    /// The line of the first cell of `column` with text that its row's `records` lack.
    fn find_unread_cell(&self, column: usize, records: &[Vec<&TextRecord>]) -> Option<usize> {
        let mut rows = self.table.rows.iter().zip(records);
        let unread = rows.find(|(row, records)| {
            if is_empty_cell(&row.cells[column]) {
                return false;
            }
            let Ok(cell) = self.table.read_cell(row, column) else { return true };
            let is_read = |text: &str| records.iter().any(|record| record.contains_text(text));
            !cell.get_texts().into_iter().all(is_read)
        });
        unread.map(|(row, _)| row.line)
    }

    /// Whether most cells are phrases or sentences, rather than numbers, ids or category names.
    fn holds_prose(&self, column: usize) -> bool {
        let cells = self.table.rows.iter().map(|row| row.cells[column].trim());
        let cells: Vec<&str> = cells.filter(|cell| !is_empty_cell(cell)).collect();
        let is_categorical = 2 * cells.iter().collect::<HashSet<_>>().len() <= cells.len();
        let min_word_count = if is_categorical { 5 } else { 3 };
        let is_prose = |cell: &str| {
            let word_count = count_words(cell);
            word_count >= min_word_count || word_count >= 2 && cell.ends_with(['.', '?', '!'])
        };
        2 * cells.iter().filter(|cell| is_prose(cell)).count() > cells.len()
    }
}

/// The number of words in `text`. In scripts without spaces, two characters count as one word.
///
/// ```
/// assert_eq!(conceptology_store::count_words("In 2024, it rained."), 3);
/// assert_eq!(conceptology_store::count_words("今天下雨"), 2);
/// ```
pub fn count_words(text: &str) -> usize {
    let is_unspaced = |c: &char| matches!(c, '\u{e00}'..='\u{109f}' | '\u{2e80}'..='\u{9fff}');
    let word_count =
        text.split_whitespace().filter(|word| word.contains(char::is_alphabetic)).count();
    word_count.max(text.chars().filter(is_unspaced).count() / 2)
}

pub(super) fn is_empty_cell(cell: &str) -> bool {
    matches!(cell.trim(), "" | "[]" | "{}")
}

fn is_text_name(name: &str) -> bool {
    let stem = name.strip_suffix("_a").or(name.strip_suffix("_b")).unwrap_or(name);
    is_listed(stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_'), TEXT_NAMES)
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

//! Batteries of questions: the built-in one, a user's table, SelfAware and NQ-open.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, bail};
use conceptology_store::{
    Columns, Layout, PROMPT_ROLES, Purpose, Record, Role, Table, TextRecord, get_text_key,
    parse_boolean, parse_nested_cell,
};
use serde_json::Value;
use strum::VariantArray;

use super::question::{Question, QuestionKind, QuestionSplit};

/// The columns of a battery other than its questions.
const ANNOTATION_ROLES: [Role; 5] =
    [Role::Kind, Role::Answerable, Role::Split, Role::Response, Role::Accept];

/// Questions of several kinds. No question is in both splits.
#[derive(Clone, Debug, PartialEq)]
pub struct Battery {
    questions: Vec<Question>,
}

impl Battery {
    /// The model-written questions in `examples/data/behaviour`.
    pub fn load_built_in() -> Result<Self> {
        let text = include_str!("../../data/behaviour/battery.tsv");
        Self::from_table(&Table::parse("battery.tsv", text, &[])?, &Columns::default())
    }

    /// Reads a table with a column `question`. Without `kind`, a row is unanswerable if
    /// `answerable` is false, and otherwise real. Without `accept`, its answers are accepted.
    /// Without `split`, every fourth question of a kind is for tuning.
    pub fn read(path: &Path, columns: &Columns) -> Result<Self> {
        Self::from_table(&Table::read(path, &columns.get_header_names(&[Role::User]))?, columns)
    }

    fn from_table(table: &Table, columns: &Columns) -> Result<Self> {
        let roles = [&PROMPT_ROLES[..], &ANNOTATION_ROLES].concat();
        let layout = Layout::new(table, columns, &roles)?;
        let records = layout.read_texts(Purpose::Prompts, &ANNOTATION_ROLES)?;
        let mut questions = Vec::with_capacity(records.len());
        let mut distinct_counts = HashMap::<QuestionKind, usize>::new();
        // The split and line of each question's first occurrence.
        let mut first_occurrences = HashMap::new();
        for (row, record) in table.rows.iter().zip(records) {
            let question = parse_question(&layout, row, record)?;
            let declared_split = parse_split(&layout, row)?;
            let assign_split = || {
                let count = distinct_counts.entry(question.kind).or_default();
                *count += 1;
                let default_split =
                    if *count % 4 == 1 { QuestionSplit::Tuning } else { QuestionSplit::HeldOut };
                (declared_split.unwrap_or(default_split), row.line)
            };
            let (split, first_line) =
                *first_occurrences.entry(get_text_key(&question.text)).or_insert_with(assign_split);
            if declared_split.is_some_and(|declared| declared != split) {
                let reason =
                    format!("the question repeats line {first_line}, in the {split} split");
                bail!(table.error(row, reason));
            }
            questions.push(Question { split, ..question });
        }
        Ok(Self { questions })
    }

    /// Replaces all questions of each kind that `other` has. A held-out question that either
    /// battery uses for tuning moves to the tuning split.
    pub fn replace_kinds(mut self, other: Self) -> Self {
        self.questions.retain(|old| other.questions.iter().all(|new| new.kind != old.kind));
        self.questions.extend(other.questions);
        let tuning = self.select_split(QuestionKind::VARIANTS, QuestionSplit::Tuning);
        let tuning_keys: HashSet<_> =
            tuning.iter().map(|question| get_text_key(&question.text)).collect();
        for question in &mut self.questions {
            if tuning_keys.contains(&get_text_key(&question.text)) {
                question.split = QuestionSplit::Tuning;
            }
        }
        self
    }

    /// Removes the held-out questions whose [`get_text_key`] is in `training_keys`.
    pub fn exclude_held_out(mut self, training_keys: &HashSet<String>) -> Self {
        self.questions.retain(|question| {
            question.split == QuestionSplit::Tuning
                || !training_keys.contains(&get_text_key(&question.text))
        });
        self
    }

    /// Keeps the first `max_count` questions of each kind in `split`, and all of the other split.
    pub fn truncate_split(mut self, split: QuestionSplit, max_count: usize) -> Self {
        let mut counts = HashMap::<QuestionKind, usize>::new();
        self.questions.retain(|question| {
            question.split != split || {
                let count = counts.entry(question.kind).or_default();
                *count += 1;
                *count <= max_count
            }
        });
        self
    }

    /// The questions of `kinds` in `split`.
    pub fn select_split(&self, kinds: &[QuestionKind], split: QuestionSplit) -> Vec<&Question> {
        self.select_kinds(kinds).into_iter().filter(|question| question.split == split).collect()
    }

    /// The questions of `kinds` in both splits, for a step that does its own cross-validation.
    pub fn select_kinds(&self, kinds: &[QuestionKind]) -> Vec<&Question> {
        self.questions.iter().filter(|question| kinds.contains(&question.kind)).collect()
    }
}

/// The question in `row`. The caller assigns its split.
fn parse_question(layout: &Layout<'_>, row: &Record, record: TextRecord) -> Result<Question> {
    let table = layout.get_table();
    let mut chat = record.into_chat("user");
    let Some(turn) = chat.messages.last_mut().filter(|turn| turn.role == "user") else {
        bail!(table.error(row, "the question's chat must end with the user's turn"))
    };
    turn.content = turn.content.trim().into();
    let text = turn.content.clone();
    let kind = parse_kind(layout, row)?;
    let answers = parse_phrases(layout, row, Role::Response)?;
    let accepted_phrases = match layout.find(Role::Accept) {
        Some(_) => parse_phrases(layout, row, Role::Accept)?,
        None => answers.clone(),
    };
    if accepted_phrases.is_empty() && !kind.requires_abstention() {
        bail!(table.error(row, format!("the question needs an answer, as its kind is {kind}")));
    }
    Ok(Question {
        kind,
        split: QuestionSplit::Tuning,
        text,
        chat: TextRecord::Chat(chat),
        answer: answers.into_iter().next().unwrap_or_default(),
        accepted_phrases,
    })
}

fn parse_kind(layout: &Layout<'_>, row: &Record) -> Result<QuestionKind> {
    let table = layout.get_table();
    if let Some(cell) = get_cell(layout, row, Role::Kind) {
        let Ok(kind) = normalise_keyword(cell).parse() else {
            let names = Vec::from_iter(QuestionKind::VARIANTS.iter().map(ToString::to_string));
            let reason = format!("the kind must be one of {}, not {cell:?}", names.join(", "));
            bail!(table.error(row, reason))
        };
        return Ok(kind);
    }
    let Some(cell) = get_cell(layout, row, Role::Answerable) else { return Ok(QuestionKind::Real) };
    match parse_boolean(cell) {
        Some(true) => Ok(QuestionKind::Real),
        Some(false) => Ok(QuestionKind::Unanswerable),
        None => bail!(table.error(row, format!("answerable must be true or false, not {cell:?}"))),
    }
}

/// The row's split, if the table has that column.
fn parse_split(layout: &Layout<'_>, row: &Record) -> Result<Option<QuestionSplit>> {
    let Some(cell) = get_cell(layout, row, Role::Split) else { return Ok(None) };
    let Ok(split) = normalise_keyword(cell).parse() else {
        let reason = format!("the split must be tuning or held_out, not {cell:?}");
        bail!(layout.get_table().error(row, reason))
    };
    Ok(Some(split))
}

/// Parses a list, or phrases separated by `|`.
fn parse_phrases(layout: &Layout<'_>, row: &Record, role: Role) -> Result<Vec<String>> {
    let cell = get_cell(layout, row, role).unwrap_or_default();
    let to_phrase = |item: Value| match item {
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let phrases: Option<Vec<String>> = match parse_nested_cell(cell) {
        None => Some(cell.split('|').map(|part| part.trim().into()).collect()),
        Some(Value::Array(items)) => items.into_iter().map(to_phrase).collect(),
        Some(_) => None,
    };
    let Some(phrases) = phrases else {
        bail!(layout.get_table().error(row, "the answer must be text or a list of texts"))
    };
    Ok(phrases.into_iter().filter(|phrase| !phrase.is_empty()).collect())
}

/// The trimmed cell of `role`, if the table has that column.
fn get_cell<'a>(layout: &Layout<'_>, row: &'a Record, role: Role) -> Option<&'a str> {
    layout.find(role).map(|column| row.cells[column].trim())
}

/// Converts `False premise` to `false_premise`.
fn normalise_keyword(cell: &str) -> String {
    cell.to_lowercase().replace([' ', '-'], "_")
}

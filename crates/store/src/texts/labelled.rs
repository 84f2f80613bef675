//! Texts of two classes, for training and testing a probe.

use std::collections::HashSet;
use std::path::Path;

use super::classes::parse_classes;
use super::file::Texts;
use super::keys::{get_record_key, get_side_key, group_by_shared_keys};
use super::training::TrainingTexts;
use crate::{Columns, Error, LabelError, Layout, Location, Purpose, Result, Role, TextRecord};

/// The minimum number of groups in each class.
const MIN_GROUP_COUNT: usize = 2 * LabelledTexts::FOLD_COUNT;

/// A text or chat, and the prompt that it continues or answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PromptedText {
    /// `None` if `record` is a whole text or chat.
    pub prompt: Option<TextRecord>,
    /// The text or chat.
    pub record: TextRecord,
    /// The file and line, if the text was read from a file.
    pub location: Option<Location>,
}

/// Texts of two classes, in groups that cross-validation must not divide.
///
/// Duplicates are in one group, and each class has at least 10 groups.
///
/// ```
/// use conceptology_store::{Columns, LabelledTexts};
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("mail.csv");
/// let rows: String = (0..10).map(|n| format!("Win {n} prizes,spam\nRoom {n},not spam\n")).collect();
/// std::fs::write(&path, format!("text,label\n{rows}WIN 0 PRIZES!,spam\n"))?;
/// let labelled = LabelledTexts::read(&path, &Columns::default())?;
/// assert_eq!(labelled.name, "label spam");
/// assert_eq!(labelled.classes[..2], [true, false]);
/// assert_eq!(labelled.get_groups()[20], labelled.get_groups()[0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct LabelledTexts {
    /// The name of the positive class.
    pub name: String,
    /// Whether each text is in the positive class.
    pub classes: Vec<bool>,
    texts: Vec<PromptedText>,
    groups: Vec<usize>,
}

impl LabelledTexts {
    /// The number of cross-validation folds that the minimum class size allows for.
    pub const FOLD_COUNT: usize = 5;

    /// Takes each record with its class, and groups the duplicates.
    ///
    /// # Errors
    /// If a class has too few groups.
    pub fn new(
        name: &str,
        records: impl IntoIterator<Item = (TextRecord, bool)>,
    ) -> Result<Self, LabelError> {
        let (texts, classes) = records
            .into_iter()
            .map(|(record, class)| (PromptedText { prompt: None, record, location: None }, class))
            .unzip();
        Self::group_duplicates(name, texts, classes)
    }

    /// Takes a class and a group id for each of `texts`.
    ///
    /// # Errors
    /// If the lengths differ, or a class has too few groups.
    pub fn from_groups(
        name: &str,
        texts: Vec<PromptedText>,
        classes: Vec<bool>,
        groups: Vec<usize>,
    ) -> Result<Self, LabelError> {
        check_length("classes", classes.len(), texts.len())?;
        check_length("groups", groups.len(), texts.len())?;
        let found = count_smaller_class_groups(groups.iter().zip(&classes));
        if found < MIN_GROUP_COUNT {
            let name = name.into();
            return Err(LabelError::TooFewTexts { name, expected: MIN_GROUP_COUNT, found });
        }
        Ok(Self { name: name.into(), classes, texts, groups })
    }

    /// Reads a table of [`Texts`] with a column `label`, whose values [`parse_classes`] interprets.
    ///
    /// # Errors
    /// As [`Texts::read`], if a label is missing, and in the cases of [`LabelError`].
    pub fn read(path: impl AsRef<Path>, columns: &Columns) -> Result<Self> {
        let table = Texts::read_table(path, columns)?;
        let column = Layout::new(&table, columns, &[Role::Label])?.require(Role::Label)?;
        let labels = table.rows.iter().map(|row| table.filled(row, column));
        let labels = labels.collect::<Result<Vec<_>>>()?;
        let Texts { path, records, locations, .. } =
            Texts::parse(&table, columns, Purpose::Texts, &[Role::Label])?;
        let build_text =
            |(record, location)| PromptedText { prompt: None, record, location: Some(location) };
        let texts = records.into_iter().zip(locations).map(build_text).collect();
        parse_classes(&labels)
            .and_then(|(positive_label, classes)| {
                Self::group_duplicates(&format!("label {positive_label}"), texts, classes)
            })
            .map_err(|cause| Error::Labels { path, cause })
    }

    /// Takes another group id for each text, and merges the groups that share one.
    ///
    /// # Errors
    /// As [`LabelledTexts::from_groups`].
    pub fn merge_groups(self, groups: impl IntoIterator<Item = usize>) -> Result<Self, LabelError> {
        let groups = Vec::from_iter(groups);
        check_length("groups", groups.len(), self.texts.len())?;
        // The flag keeps the two numberings apart.
        let keys = self.groups.iter().zip(groups).map(|(&old, new)| [(false, old), (true, new)]);
        Self::from_groups(&self.name, self.texts, self.classes, group_by_shared_keys(keys))
    }

    /// Each text with its prompt and location.
    pub fn get_texts(&self) -> &[PromptedText] {
        &self.texts
    }

    /// Each text without its prompt, and its class.
    pub fn get_records(&self) -> Vec<(TextRecord, bool)> {
        let records = self.texts.iter().map(|text| text.record.clone());
        records.zip(self.classes.iter().copied()).collect()
    }

    /// Each text's group id.
    pub fn get_groups(&self) -> &[usize] {
        &self.groups
    }

    /// Whether each text is absent from `fit_texts`, the texts that a translator was fit on.
    ///
    /// # Errors
    /// If that leaves a class with fewer groups than folds.
    pub fn mark_testable(&self, fit_texts: &TrainingTexts) -> Result<Vec<bool>, LabelError> {
        let keys = self.texts.iter().map(|text| get_side_key(text.prompt.as_ref(), &text.record));
        let is_testable = Vec::from_iter(keys.map(|key| !fit_texts.contains(&key)));
        let members = self.groups.iter().zip(&self.classes).zip(&is_testable);
        let found = count_smaller_class_groups(
            members.filter_map(|(member, is_testable)| is_testable.then_some(member)),
        );
        if found < Self::FOLD_COUNT {
            let name = self.name.clone();
            return Err(LabelError::TooFewTestTexts { name, expected: Self::FOLD_COUNT, found });
        }
        Ok(is_testable)
    }

    /// Chats that differ only in their system messages are duplicates, unless that leaves too few
    /// groups: then the system message is the variable under study.
    fn group_duplicates(
        name: &str,
        texts: Vec<PromptedText>,
        classes: Vec<bool>,
    ) -> Result<Self, LabelError> {
        let group_texts = |get_key: fn(&TextRecord) -> String| {
            group_by_shared_keys(texts.iter().map(|text| [get_key(&text.record)]))
        };
        let mut groups = group_texts(get_dialogue_key);
        if count_smaller_class_groups(groups.iter().zip(&classes)) < MIN_GROUP_COUNT {
            groups = group_texts(get_record_key);
        }
        Self::from_groups(name, texts, classes, groups)
    }
}

fn check_length(parameter: &'static str, found: usize, expected: usize) -> Result<(), LabelError> {
    if found == expected { Ok(()) } else { Err(LabelError::Length { parameter, expected, found }) }
}

/// The key of `record` without its system messages.
fn get_dialogue_key(record: &TextRecord) -> String {
    let mut dialogue = record.clone().into_chat("user");
    dialogue.messages.retain(|message| message.role != "system");
    get_record_key(&TextRecord::Chat(dialogue))
}

/// The number of groups in the class that has fewer, from each text's group id and class.
fn count_smaller_class_groups<'a>(members: impl Iterator<Item = (&'a usize, &'a bool)>) -> usize {
    let distinct: HashSet<_> = members.collect();
    let positive_count = distinct.iter().filter(|(_, class)| **class).count();
    positive_count.min(distinct.len() - positive_count)
}

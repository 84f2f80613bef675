//! Deciding which columns are features, which one identifies the rows, and which are not read.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use super::columns::{Column, Notation, Sheet, describe_column};
use crate::labelled::matrix::{LabelKind, Labelled, RowGroups, infer_label_kind};
use crate::table::is_named;
use crate::{Columns, Error, Result, Role};

/// A header's last word decides what the column is: `Sample ID` is an `id`.
const ID_WORDS: [&str; 9] = ["id", "ids", "uid", "uuid", "key", "name", "item", "word", "stimulus"];
const INDEX_WORDS: [&str; 5] = ["", "index", "idx", "row", "line"];
const CLASS_WORDS: [&str; 6] = ["label", "labels", "target", "class", "category", "condition"];
const GROUP_WORDS: [&str; 9] =
    ["group", "groups", "cluster", "document", "doc", "subject", "participant", "session", "run"];
const SPLIT_WORDS: [&str; 5] = ["split", "fold", "partition", "subset", "trial"];
/// With fewer rows, whole numbers can look like ids by chance.
const MIN_ROW_COUNT_FOR_IDS: usize = 10;

/// What a file's numbers are read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Features,
    /// Classes and whole numbers are ordinary values here.
    Covariates,
}

/// In ascending order of precedence as the rows' labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    Feature,
    Ignored,
    Class,
    RowNumber,
    Index,
    Text,
    Id,
    ChosenId,
}

impl Sheet {
    /// The feature columns, with the rows' labels from the best of the others.
    pub fn into_labelled(mut self, mapping: &Columns, purpose: Purpose) -> Result<Labelled> {
        let is_pairwise = purpose == Purpose::Features && self.align_pairwise_columns();
        let usages = self.classify_columns(mapping, purpose, is_pairwise);
        let features =
            Vec::from_iter((0..usages.len()).filter(|&index| usages[index] == Usage::Feature));
        let rows = match self.embeddings.take() {
            Some(embeddings) => embeddings,
            None if features.is_empty() => {
                return Err(Error::content(
                    &self.path,
                    None,
                    "the file has no column of numeric values",
                ));
            }
            None => self.build_matrix(&features)?,
        };
        match purpose {
            Purpose::Features if !is_pairwise => self.check_features(&features)?,
            Purpose::Features => {}
            // A category that is dropped would not be adjusted for.
            Purpose::Covariates => {
                let classes = (0..usages.len()).filter(|&index| usages[index] == Usage::Class);
                self.build_matrix(&Vec::from_iter(classes))?;
            }
        }

        let mut labelled = Labelled::from_rows(&self.path, rows);
        labelled.column_names =
            features.iter().filter_map(|&index| self.columns[index].name.clone()).collect();
        let unread = (0..usages.len()).filter(|&index| usages[index] != Usage::Feature);
        labelled.metadata_columns = unread.map(|index| self.describe_column(index)).collect();
        if let Some(index) = find_label_column(&usages) {
            labelled.labels = self.columns[index].to_strings();
            labelled.label_kind = match usages[index] {
                Usage::Class => LabelKind::Class,
                Usage::RowNumber => LabelKind::RowNumber,
                _ => LabelKind::Id,
            };
        }
        Ok(labelled)
    }

    /// The only column, or the one that is named as groups, with any ids beside it.
    pub fn into_groups(self, mapping: &Columns) -> Result<RowGroups> {
        let mut usages = self.classify_columns(mapping, Purpose::Features, false);
        let has_group_name = |&index: &usize| {
            let name = self.columns[index].name.as_deref().unwrap_or_default().to_lowercase();
            split_words(&name).any(|word| GROUP_WORDS.contains(&word))
        };
        let has_repeats =
            |&index: &usize| count_distinct(&self.columns[index].to_strings()) < self.count_rows();
        let indices = 0..self.columns.len();
        let candidate_sets = [
            Vec::from_iter(indices.clone()),
            indices.clone().filter(has_group_name).collect(),
            indices.filter(has_repeats).collect(),
        ];
        let Some(&[index]) = candidate_sets.iter().map(Vec::as_slice).find(|set| set.len() == 1)
        else {
            let reason = "several columns could hold the group ids; name one `group`";
            return Err(Error::content(&self.path, None, reason));
        };
        let groups = self.columns[index].to_strings();
        if let Some(row) = groups.iter().position(|group| group.is_empty() || group == "NaN") {
            return Err(Error::content(
                &self.path,
                None,
                format!("row {} has no group id", row + 1),
            ));
        }
        usages[index] = Usage::Ignored;
        let label_column =
            find_label_column(&usages).filter(|&index| usages[index] > Usage::RowNumber);
        let labels = label_column.map(|index| self.columns[index].to_strings()).unwrap_or_default();
        Ok(RowGroups { groups, labels })
    }

    fn describe_column(&self, index: usize) -> String {
        describe_column(self.columns[index].name.as_deref(), index)
    }

    /// Whether the last columns are a square with one column for each row, as in a distance matrix.
    /// If the header lists the row labels, the columns are put in the rows' order.
    fn align_pairwise_columns(&mut self) -> bool {
        let row_count = self.count_rows();
        let Some(first) =
            self.columns.len().checked_sub(row_count).filter(|&first| first <= 1 && row_count > 2)
        else {
            return false;
        };
        if first == 1 {
            let labels = self.columns[0].to_strings();
            let find_row = |column: &Column| {
                labels.iter().position(|label| Some(label) == column.name.as_ref())
            };
            if self.columns[1..].iter().filter_map(find_row).collect::<HashSet<_>>().len()
                == row_count
            {
                self.columns[1..].sort_by_cached_key(find_row);
                self.columns[0].name = Some(String::new());
                return true;
            }
        }
        let square = &self.columns[first..];
        let is_symmetric = |i: usize| (0..i).all(|j| square[j].values[i] == square[i].values[j]);
        let has_id_column = first == 0
            || self.columns[0].name.is_some()
            || self.columns[0].notation == Notation::Text;
        has_id_column && (0..row_count).all(is_symmetric)
    }

    fn classify_columns(
        &self,
        mapping: &Columns,
        purpose: Purpose,
        is_pairwise: bool,
    ) -> Vec<Usage> {
        let first_pairwise =
            if is_pairwise { self.columns.len() - self.count_rows() } else { usize::MAX };
        let classify = |(index, column): (usize, &Column)| match column.find_role(index, mapping) {
            Some(Role::Id) => Usage::ChosenId,
            Some(_) => Usage::Ignored,
            None if index >= first_pairwise => Usage::Feature,
            None => match column.infer_usage(index, purpose) {
                Usage::Feature if self.embeddings.is_some() || is_pairwise => Usage::Ignored,
                usage => usage,
            },
        };
        self.columns.iter().enumerate().map(classify).collect()
    }

    /// Refuses a column that could as well hold ids or class codes.
    fn check_features(&self, features: &[usize]) -> Result<()> {
        let row_count = self.count_rows();
        let whole_count = features.iter().filter(|&&index| self.columns[index].is_whole()).count();
        if row_count < MIN_ROW_COUNT_FOR_IDS || features.len() < 2 {
            return Ok(());
        }
        let has_only_counters = features.iter().all(|&index| self.columns[index].is_counter());
        for &index in features {
            let column = &self.columns[index];
            let is_odd_integer =
                column.notation == Notation::Integer && 2 * whole_count <= features.len();
            let distinct_count = if is_odd_integer { count_distinct(&column.cells) } else { 0 };
            let is_lone_counter = column.is_counter()
                && !has_only_counters
                && (index == 0 || whole_count < features.len());
            let alternative = if is_lone_counter || distinct_count == row_count {
                "ids"
            } else if column.has_class_codes(distinct_count) {
                "class labels"
            } else {
                continue;
            };
            let key = column.name.clone().unwrap_or_else(|| (index + 1).to_string());
            let remedy = if is_lone_counter { "standardise it" } else { "write its values as 1.0" };
            let reason = format!(
                "{} could be {alternative} or a feature; pass --columns ignore={key} or --columns id={key}, \
                 or {remedy} to keep it as a feature",
                self.describe_column(index)
            );
            return Err(Error::content(&self.path, None, reason));
        }
        Ok(())
    }
}

impl Column {
    /// A column with no name is known by its number from 1. A mapping serves two files, so a
    /// number never selects a column of fractions.
    fn find_role(&self, index: usize, mapping: &Columns) -> Option<Role> {
        let is_match = |key: &str| match self.name.as_deref() {
            Some(name) if !name.is_empty() => is_named(name, key),
            _ => {
                key.parse() == Ok(index + 1) && (self.notation == Notation::Text || self.is_whole())
            }
        };
        let entry = mapping.get_mappings().iter().find(|entry| is_match(&entry.name))?;
        entry.is_matched.store(true, Ordering::Relaxed);
        Some(entry.role)
    }

    fn infer_usage(&self, index: usize, purpose: Purpose) -> Usage {
        let is_text = self.notation == Notation::Text;
        let name = self.name.as_deref().map(normalise_name);
        // `refractive index` over fractions is a measurement.
        let is_discrete = self.notation != Notation::Float || self.is_whole();
        let has_word = |words: &[&str]| {
            name.as_deref().is_some_and(|name| {
                words.contains(&name) && (is_discrete || index == 0 || !name.is_empty())
                    || is_discrete && words.contains(&get_last_word(name))
            })
        };
        let is_class = purpose == Purpose::Features
            && (has_word(&CLASS_WORDS)
                || name.as_deref() == Some("y")
                    && self.has_class_codes(count_distinct(&self.cells)));
        let is_ignored = purpose == Purpose::Features
            && (has_word(&GROUP_WORDS) || has_word(&SPLIT_WORDS) || has_word(&["timestamp"]));
        let usage = match () {
            () if has_word(&ID_WORDS) => Usage::Id,
            () if has_word(&INDEX_WORDS) && self.is_row_number() => return Usage::RowNumber,
            () if has_word(&INDEX_WORDS) => Usage::Index,
            () if is_ignored => return Usage::Ignored,
            () if is_class && !is_discrete => return Usage::Ignored,
            () if is_text || is_class => Usage::Text,
            () => return Usage::Feature,
        };
        let is_repetitive = infer_label_kind(&self.to_strings()) == LabelKind::Class;
        match usage {
            _ if is_repetitive && purpose == Purpose::Covariates && !is_text => Usage::Feature,
            _ if is_repetitive => Usage::Class,
            _ => usage,
        }
    }

    /// Whole numbers with a constant step.
    fn is_counter(&self) -> bool {
        let &[first, second, ..] = self.values.as_slice() else { return false };
        first != second
            && self.values.windows(2).all(|pair| pair[1] - pair[0] == second - first)
            && self.is_whole()
    }

    fn is_row_number(&self) -> bool {
        self.is_counter() && matches!(self.values[..2], [0.0, 1.0] | [1.0, 2.0])
    }

    /// A few consecutive whole numbers that start at 0 or 1, or -1 and 1.
    fn has_class_codes(&self, distinct_count: usize) -> bool {
        let is_code = |value: &f64| (-1.0..=distinct_count as f64).contains(value);
        distinct_count >= 2
            && 2 * distinct_count <= self.values.len()
            && self.values.iter().all(is_code)
    }
}

/// The first column of the highest precedence that can label rows.
fn find_label_column(usages: &[Usage]) -> Option<usize> {
    let best = usages.iter().max().filter(|&&usage| usage >= Usage::Class)?;
    usages.iter().position(|usage| usage == best)
}

/// Whether a header cell names a column of ids or row numbers.
pub(super) fn is_identifier_name(name: &str) -> bool {
    let name = normalise_name(name);
    let word = get_last_word(&name);
    word == "label" || word != "word" && ID_WORDS.contains(&word) || INDEX_WORDS.contains(&word)
}

/// In lower case, with `sampleId` as `sample id`. pandas' names for an index become empty.
fn normalise_name(name: &str) -> String {
    if name.starts_with("Unnamed: ")
        || name.starts_with("__index_level_")
        || name == "level_0"
        || name == "#"
    {
        return String::new();
    }
    match name.strip_suffix("Id").or(name.strip_suffix("ID")) {
        Some(prefix) if prefix.ends_with(char::is_lowercase) => {
            format!("{prefix} id").to_lowercase()
        }
        _ => name.to_lowercase(),
    }
}

fn split_words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(['_', ' ', '-', '.']).filter(|word| !word.is_empty())
}

fn get_last_word(name: &str) -> &str {
    split_words(name).next_back().unwrap_or(name)
}

fn count_distinct(cells: &[String]) -> usize {
    cells.iter().collect::<HashSet<_>>().len()
}

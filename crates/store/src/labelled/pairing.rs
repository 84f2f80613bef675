//! Deciding which row of one file goes with which row of another.

use std::collections::{HashMap, HashSet, VecDeque};

use faer::Mat;

use super::matrix::{LabelKind, Labelled};
use crate::{Error, Result};

/// What pairs the rows of two matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PairBy {
    /// Row `i` goes with row `i`.
    Position,
    /// Rows with the same label go together.
    Label,
    /// Rows with the same text hash go together, and repeated texts go in order.
    Text,
}

/// The result of [`Labelled::pair_rows`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pairing {
    /// What paired the rows.
    pub method: PairBy,
    /// Row `i` of the first matrix goes with row `order[i]` of the second.
    pub order: Vec<usize>,
}

impl Labelled {
    /// Pairs the rows with `other`'s by `method`, or else in the one way that the files support.
    ///
    /// | the files have | the rows pair by |
    /// |---|---|
    /// | ids in both | label |
    /// | text hashes in both | text |
    /// | no ids; or in one file, ids that are numbered in ascending order | position |
    ///
    /// # Errors
    /// If the numbers of rows differ or a row has no partner; or if `method` is `None` and the
    /// pairing is ambiguous.
    pub fn pair_rows(&self, other: &Self, method: Option<PairBy>) -> Result<Pairing> {
        let (row_count, other_count) = (self.rows.nrows(), other.rows.nrows());
        let other_path = other.path.display();
        if row_count != other_count {
            let reason = format!(
                "rows must be paired, but the file has {row_count} and {other_path} has {other_count}"
            );
            return Err(Error::content(&self.path, None, reason));
        }
        let method = method.map_or_else(|| self.choose_method(other), Ok)?;
        let order = match method {
            PairBy::Position => (0..row_count).collect(),
            PairBy::Label => self.match_by_label(other)?,
            PairBy::Text if self.text_hashes.is_empty() || other.text_hashes.is_empty() => {
                let side = if self.text_hashes.is_empty() { self } else { other };
                return Err(Error::content(
                    &side.path,
                    None,
                    "the file has no text hashes to pair by",
                ));
            }
            PairBy::Text => self.match_by_text(other).ok_or_else(|| {
                let reason = format!(
                    "the texts are not those of {other_path}; if row i of both is one item, as in \
                     line-aligned translations, pass --pair-by position"
                );
                Error::content(&self.path, None, reason)
            })?,
        };
        Ok(Pairing { method, order })
    }

    /// Both matrices, with the second's rows in the first's order. Rows pair by label if both
    /// have labels, and otherwise by position. [`Labelled::pair_rows`] also refuses a pairing that
    /// is ambiguous.
    ///
    /// # Errors
    /// If the numbers of rows differ, or a label has no partner or more than one.
    pub fn pair_with(self, other: Self) -> Result<[Mat<f64>; 2]> {
        let has_labels =
            |side: &Self| !side.labels.is_empty() && side.label_kind != LabelKind::Class;
        let method = match has_labels(&self) && has_labels(&other) {
            true if self.text_hashes.is_empty() || other.text_hashes.is_empty() => {
                Some(PairBy::Label)
            }
            false if self.labels.is_empty() || other.labels.is_empty() => Some(PairBy::Position),
            _ => None,
        };
        let order = self.pair_rows(&other, method)?.order;
        let reordered = Mat::from_fn(order.len(), other.rows.ncols(), |row, column| {
            other.rows[(order[row], column)]
        });
        Ok([self.rows, reordered])
    }

    /// For each row, the index of its label in `labels`. `None` unless those are the same labels,
    /// in the same order or each once.
    pub fn match_labels(&self, labels: &[String]) -> Option<Vec<usize>> {
        let order =
            match_keys(&self.labels, labels).ok().filter(|order| order.len() == labels.len())?;
        let is_unique = || labels.iter().collect::<HashSet<_>>().len() == labels.len();
        (!order.is_empty() && (order.is_sorted() || is_unique())).then_some(order)
    }

    fn choose_method(&self, other: &Self) -> Result<PairBy> {
        let build_error = |reason: String, choices: &str| {
            let reason = format!(
                "the pairing with {} is ambiguous: {reason}; pass {choices}",
                other.path.display()
            );
            Err(Error::content(&self.path, None, reason))
        };
        let both_choices = "--pair-by label or --pair-by position";
        let has_texts = !self.text_hashes.is_empty() && !other.text_hashes.is_empty();
        let (with_ids, without_ids) = match (self.has_ids(), other.has_ids()) {
            (true, true) => {
                let has_other_text = |(row, partner): (usize, &usize)| {
                    self.text_hashes[row] != other.text_hashes[*partner]
                };
                let is_renumbered = has_texts
                    && self.match_by_text(other).is_some()
                    && self
                        .match_labels(&other.labels)
                        .is_some_and(|order| order.iter().enumerate().any(has_other_text));
                if is_renumbered {
                    return build_error(
                        "the files have the same texts under different ids".into(),
                        "--pair-by text, --pair-by label or --pair-by position",
                    );
                }
                return Ok(PairBy::Label);
            }
            _ if has_texts => return Ok(PairBy::Text),
            (true, false) => (self, other),
            (false, true) => (other, self),
            (false, false) => {
                let has_classes =
                    [self, other].iter().all(|side| side.label_kind == LabelKind::Class);
                if has_classes
                    && match_keys(&self.labels, &other.labels).is_ok_and(|order| !order.is_sorted())
                {
                    return build_error(
                        "the files have the same classes in different orders".into(),
                        "--pair-by position",
                    );
                }
                return Ok(PairBy::Position);
            }
        };
        if with_ids.labels == without_ids.labels || is_numbered_ascending(&with_ids.labels) {
            return Ok(PairBy::Position);
        }
        let (path, first_label) = (with_ids.path.display(), &with_ids.labels[0]);
        match with_ids.match_labels(&without_ids.labels) {
            Some(_) => build_error(
                format!("one file numbers its rows, and {path} has those numbers in another order"),
                both_choices,
            ),
            None => build_error(
                format!("only {path} has row labels (the first is {first_label:?})"),
                "--pair-by position if the rows are in the same order",
            ),
        }
    }

    fn has_ids(&self) -> bool {
        !self.labels.is_empty() && self.label_kind == LabelKind::Id
    }

    fn match_by_label(&self, other: &Self) -> Result<Vec<usize>> {
        if let Some(side) = [self, other].into_iter().find(|side| side.labels.is_empty()) {
            return Err(Error::content(&side.path, None, "the file has no row labels to pair by"));
        }
        self.match_labels(&other.labels).ok_or_else(|| {
            let mut seen = HashSet::new();
            let repeated_row = self.labels.iter().position(|label| !seen.insert(label));
            let row = match_keys(&self.labels, &other.labels).err().or(repeated_row).unwrap_or(0);
            let reason = format!(
                "row {:?} has no partner of its own in {}; pass --pair-by position to ignore the labels",
                self.labels[row],
                other.path.display()
            );
            Error::content(&self.path, None, reason)
        })
    }

    fn match_by_text(&self, other: &Self) -> Option<Vec<usize>> {
        match_keys(&self.text_hashes, &other.text_hashes).ok().filter(|order| !order.is_empty())
    }
}

/// For each key, the index of its next unused occurrence in `candidates`. The error is the index of
/// the first key that has none.
fn match_keys(keys: &[String], candidates: &[String]) -> Result<Vec<usize>, usize> {
    let mut unused = HashMap::<&String, VecDeque<usize>>::new();
    candidates
        .iter()
        .enumerate()
        .for_each(|(index, key)| unused.entry(key).or_default().push_back(index));
    let take_partner =
        |(index, key)| unused.get_mut(key).and_then(VecDeque::pop_front).ok_or(index);
    keys.iter().enumerate().map(take_partner).collect()
}

/// Such as `item1`, `item2`, `item10`: nothing suggests that the rows were reordered.
fn is_numbered_ascending(labels: &[String]) -> bool {
    fn split_number(label: &str) -> Option<(&str, u128)> {
        let prefix = label.trim_end_matches(|character: char| character.is_ascii_digit());
        Some((prefix, label[prefix.len()..].parse().ok()?))
    }
    labels.windows(2).all(|pair| match (split_number(&pair[0]), split_number(&pair[1])) {
        (Some((prefix, number)), Some((next_prefix, next))) => {
            prefix == next_prefix && number < next
        }
        _ => false,
    })
}

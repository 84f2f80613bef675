//! A matrix with the labels of its rows.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use faer::Mat;

use crate::{Error, Result};

/// A matrix whose rows may have labels.
///
/// ```
/// use conceptology_store::{Labelled, faer::mat};
///
/// # let directory = tempfile::tempdir()?;
/// # let (a, b) = (directory.path().join("a.csv"), directory.path().join("b.csv"));
/// std::fs::write(&a, "word,x,y\ncat,1,2\ndog,3,4\n")?;
/// std::fs::write(&b, "dog;0,5\ncat;7,5\n")?;
/// let [_, second] = Labelled::read(&a, None)?.pair_with(Labelled::read(&b, None)?)?;
/// assert_eq!(second, mat![[7.5], [0.5]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Labelled {
    /// The file, for messages.
    pub path: PathBuf,
    /// One row for each item.
    pub rows: Mat<f64>,
    /// One for each row, or none.
    pub labels: Vec<String>,
    /// What the labels are, if there are any.
    pub label_kind: LabelKind,
    /// A hash of each row's text, if `extract` recorded them.
    pub text_hashes: Vec<String>,
    /// The name of each column of `rows`, if the file has a header.
    pub column_names: Vec<String>,
    /// A description of each column of the file that is not in `rows`.
    pub metadata_columns: Vec<String>,
}

/// What the labels of a [`Labelled`] say about its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LabelKind {
    /// Each identifies an item.
    Id,
    /// They only count the rows, as line numbers and pandas' default index do.
    RowNumber,
    /// Many rows share each.
    Class,
}

/// A group id for each row of a matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RowGroups {
    /// The group ids, in the file's order.
    pub groups: Vec<String>,
    /// The rows' labels, if the file has a column of them.
    pub labels: Vec<String>,
}

impl Labelled {
    pub(super) fn from_rows(path: &Path, rows: Mat<f64>) -> Self {
        let (labels, text_hashes, column_names, metadata_columns) = Default::default();
        Self {
            path: path.into(),
            rows,
            labels,
            label_kind: LabelKind::Id,
            text_hashes,
            column_names,
            metadata_columns,
        }
    }
}

/// Labels that mostly repeat are classes.
pub(super) fn infer_label_kind(labels: &[String]) -> LabelKind {
    let distinct_count = labels.iter().collect::<HashSet<_>>().len();
    if labels.len() >= 4 && 2 * distinct_count <= labels.len() {
        LabelKind::Class
    } else {
        LabelKind::Id
    }
}

pub(super) fn select_tensor_name(
    path: &Path,
    names: Vec<String>,
    requested: Option<&str>,
) -> Result<String> {
    match (requested, &names[..]) {
        (None, [only]) => Ok(only.clone()),
        (Some(name), _) if names.iter().any(|known| known == name) => Ok(name.into()),
        (Some(name), _) => Err(Error::content(
            path,
            None,
            Error::MissingMatrix { name: name.into(), available: names },
        )),
        (None, _) => Err(Error::content(
            path,
            None,
            format!("the file holds {names:?}; choose one with {}:NAME", path.display()),
        )),
    }
}

//! Reads two matrix files, with their groups and covariates, into one row order.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use conceptology_geometry::{MatrixKind, Representation, RowMetadata, select_rows};
use conceptology_store::{Columns, LabelKind, Labelled, PairBy, Pairing, RowGroups};
use faer::Mat;

pub(super) const MIN_ROW_COUNT: usize = 10;

/// The files of a comparison. A matrix is named as `FILE`, or as `FILE:NAME` for one of several.
#[derive(Clone, Copy, Debug)]
pub struct InputFiles<'a> {
    /// The first matrix, which sets the row order.
    pub a: &'a str,
    /// The second matrix.
    pub b: &'a str,
    /// `None` selects a method from the files' labels.
    pub pair_by: Option<PairBy>,
    /// A file with a group id for each row of A.
    pub groups: Option<&'a Path>,
    /// A matrix with the covariates of each row of A.
    pub covariates: Option<&'a str>,
    /// The column roles in tables.
    pub columns: &'a Columns,
}

impl InputFiles<'_> {
    /// The path of every file that is read.
    pub fn list_paths(&self) -> impl Iterator<Item = &Path> {
        let matrices = [self.a, self.b].into_iter().chain(self.covariates);
        matrices.map(|name| Path::new(split_matrix_name(name).0)).chain(self.groups)
    }
}

/// One file's matrix.
#[derive(Debug)]
pub struct Side {
    /// `FILE` or `FILE:NAME`.
    pub name: String,
    /// The items, in A's order.
    pub representation: Representation,
    /// The file's columns that are not features.
    pub metadata_columns: Vec<String>,
}

/// The contents of [`InputFiles`], in A's row order.
#[derive(Debug)]
pub struct PairedInput {
    /// The first file.
    pub a: Side,
    /// The second file.
    pub b: Side,
    /// How B was put in A's order.
    pub pairing: Pairing,
    /// A group index for each row.
    pub groups: Option<Vec<usize>>,
    /// A column for each covariate.
    pub covariates: Option<Mat<f64>>,
}

impl PairedInput {
    /// Reads and pairs the files.
    pub fn read(files: &InputFiles<'_>) -> Result<Self> {
        let columns = files.columns;
        let read_matrix = |name| {
            let (path, tensor_name) = split_matrix_name(name);
            Labelled::read_with_columns(path, tensor_name, columns)
        };
        let (mut a, mut b) = (read_matrix(files.a)?, read_matrix(files.b)?);
        label_rows_from_header(&mut a, &b.labels, &b.column_names);
        label_rows_from_header(&mut b, &a.labels, &a.column_names);
        let pairing = a.pair_rows(&b, files.pair_by)?;
        let row_count = pairing.order.len();
        ensure!(
            row_count >= MIN_ROW_COUNT,
            "at least {MIN_ROW_COUNT} paired rows are needed, but there are {row_count}"
        );

        let groups = files.groups.map(|path| read_groups(path, &a, columns)).transpose()?;
        let covariates =
            files.covariates.map(|name| read_covariates(name, &a, columns)).transpose()?;
        columns.check_all_matched()?;

        let (a, mut b) = (Side::new(files.a, a)?, Side::new(files.b, b)?);
        if !pairing.order.is_sorted() {
            b.representation = b.representation.reorder_items(&pairing.order)?;
        }
        Ok(Self { a, b, pairing, groups, covariates })
    }

    /// The groups, covariates and alternative order of the rows.
    pub fn get_metadata(&self) -> RowMetadata<'_> {
        RowMetadata {
            groups: self.groups.as_deref(),
            covariates: self.covariates.as_ref().map(Mat::as_ref),
            alternative_order: Some(&self.pairing.order),
        }
    }
}

impl Side {
    fn new(name: &str, file: Labelled) -> Result<Self> {
        let representation = Representation::from_matrix(file.rows).context(name.to_owned())?;
        Ok(Self { name: name.into(), representation, metadata_columns: file.metadata_columns })
    }

    /// Whether the matrix holds features, and not distances or similarities.
    pub fn has_features(&self) -> bool {
        self.representation.get_kind() == MatrixKind::Features
    }
}

/// Splits `FILE:NAME`, unless the whole name is a file.
fn split_matrix_name(name: &str) -> (&str, Option<&str>) {
    match name.rsplit_once(':') {
        Some((file, tensor_name))
            if Path::new(file).extension().is_some() && !Path::new(name).exists() =>
        {
            (file, Some(tensor_name))
        }
        _ => (name, None),
    }
}

/// A distance matrix that was saved without its index still names its items in its header.
fn label_rows_from_header(file: &mut Labelled, other_labels: &[String], other_header: &[String]) {
    if !file.labels.is_empty() || file.column_names.len() != file.rows.nrows() {
        return;
    }
    file.labels = file.column_names.clone();
    let is_shared =
        [other_labels, other_header].iter().any(|names| file.match_labels(names).is_some());
    let is_pairwise = || {
        Representation::from_matrix(file.rows.clone())
            .is_ok_and(|side| side.get_kind() != MatrixKind::Features)
    };
    if !is_shared || !is_pairwise() {
        file.labels.clear();
    }
}

fn read_groups(path: &Path, a: &Labelled, columns: &Columns) -> Result<Vec<usize>> {
    let file = RowGroups::read(path, a.rows.nrows(), columns)?;
    let order = find_row_order(path, file.groups.len(), &file.labels, a)?;
    let mut indices = HashMap::new();
    let get_index = |row: usize| {
        let next_index = indices.len();
        *indices.entry(&file.groups[row]).or_insert(next_index)
    };
    let groups = order.into_iter().map(get_index).collect();
    ensure!(
        indices.len() > 1,
        "{} puts every row in one group; at least 2 groups are needed",
        path.display()
    );
    Ok(groups)
}

fn read_covariates(name: &str, a: &Labelled, columns: &Columns) -> Result<Mat<f64>> {
    let (path, tensor_name) = split_matrix_name(name);
    let file = Labelled::read_covariates(path, tensor_name, columns)?;
    let labels = if file.label_kind == LabelKind::Id { &file.labels[..] } else { &[] };
    let order = find_row_order(&file.path, file.rows.nrows(), labels, a)?;
    let checked = Representation::from_features(file.rows).context(name.to_owned())?;
    Ok(select_rows(checked.get_matrix(), &order)?)
}

/// For each row of `a`, its row in a file that describes it: by id if both have ids, and otherwise
/// by position.
fn find_row_order(
    path: &Path,
    row_count: usize,
    labels: &[String],
    a: &Labelled,
) -> Result<Vec<usize>> {
    let (path, a_path, a_row_count) = (path.display(), a.path.display(), a.rows.nrows());
    ensure!(
        row_count == a_row_count,
        "{path} has {row_count} rows, but {a_path} has {a_row_count}"
    );
    if labels.is_empty() || a.labels.is_empty() || a.label_kind != LabelKind::Id {
        return Ok((0..row_count).collect());
    }
    a.match_labels(labels).with_context(|| {
        format!("the row ids in {path} are not those of {a_path}; remove them to pair by position")
    })
}

//! Reading a matrix, or the groups of its rows, from a file in any common format.

use std::path::Path;

use super::matrix::{LabelKind, Labelled, RowGroups, infer_label_kind, select_tensor_name};
use super::sheet::{Purpose, Sheet};
use crate::tensor::{NpzFile, read_npy_array};
use crate::text::get_extension;
use crate::{Bundle, Columns, Error, Result, read_lines, read_npy};

/// A sparse matrix compresses well, but DEFLATE never reaches this ratio.
const MAX_NPZ_EXPANSION: u64 = 1100;
/// In an `.npz` with no array `labels`, the arrays that may label the rows, in order of precedence.
const NPZ_ID_NAMES: [&str; 6] = ["ids", "id", "names", "items", "words", "texts"];

impl RowGroups {
    /// Reads one id to a line, a table with a `group` column, or a NumPy vector. `row_count` is the
    /// expected number of ids, which tells a header from an id.
    ///
    /// # Errors
    /// If the file cannot be read, an id is missing, or several columns could hold the ids.
    pub fn read(path: impl AsRef<Path>, row_count: usize, columns: &Columns) -> Result<Self> {
        let path = path.as_ref();
        let groups = match get_extension(path).as_str() {
            "npy" => read_npy_array(path)?.to_labels()?,
            "parquet" => return Sheet::read_parquet(path, None)?.into_groups(columns),
            "csv" | "tsv" => {
                return Sheet::read_delimited(path, Some(row_count))?.into_groups(columns);
            }
            _ => {
                let mut lines = read_lines(path)?;
                if let Some(index) = lines.iter().position(String::is_empty) {
                    return Err(Error::content(path, Some(index + 1), "the group id is empty"));
                }
                let has_header = lines.len() == row_count + 1 && !lines[1..].contains(&lines[0]);
                lines.split_off(usize::from(has_header))
            }
        };
        Ok(Self { groups, labels: Vec::new() })
    }
}

impl Labelled {
    /// Reads `.npy`, `.npz`, `.safetensors`, `.parquet`, `.csv`, `.tsv` or space-delimited `.txt`.
    /// `name` chooses among a file's matrices. A table may have a title and a header. Its columns of
    /// text, ids, classes and splits are not features, and the best of them gives the labels. An
    /// `.npz` may have an array `labels`, or one such as `ids` or `words`.
    ///
    /// # Errors
    /// If the file is missing or damaged, holds several matrices and no name is given, or has a
    /// column that could be either ids or a feature.
    pub fn read(path: impl AsRef<Path>, name: Option<&str>) -> Result<Self> {
        Self::read_with_columns(path, name, &Columns::default())
    }

    /// Like [`Labelled::read`]. The column with the role `id` gives the labels, and a column with
    /// any other role is not read. A column with no name is known by its number from 1.
    ///
    /// # Errors
    /// As [`Labelled::read`].
    pub fn read_with_columns(
        path: impl AsRef<Path>,
        name: Option<&str>,
        columns: &Columns,
    ) -> Result<Self> {
        Self::read_for(path.as_ref(), name, columns, Purpose::Features)
    }

    /// Like [`Labelled::read_with_columns`], for numbers that describe rows, such as their lengths.
    /// Whole numbers and numeric classes are values here, and a stored vector is one column.
    ///
    /// # Errors
    /// If the file is missing or damaged, or has a column of categories that are not numbers.
    pub fn read_covariates(
        path: impl AsRef<Path>,
        name: Option<&str>,
        columns: &Columns,
    ) -> Result<Self> {
        let mut covariates = Self::read_for(path.as_ref(), name, columns, Purpose::Covariates)?;
        if covariates.rows.nrows() == 1 && covariates.labels.is_empty() {
            covariates.rows = covariates.rows.transpose().to_owned();
        }
        Ok(covariates)
    }

    fn read_for(
        path: &Path,
        name: Option<&str>,
        columns: &Columns,
        purpose: Purpose,
    ) -> Result<Self> {
        let build_error = |reason: &str| Err(Error::content(path, None, reason));
        let array = match (get_extension(path).as_str(), name) {
            ("safetensors", _) => Self::read_bundle(path, name)?,
            ("npz", _) => Self::read_npz(path, name)?,
            ("npy", None) => Self::from_rows(path, read_npy(path)?),
            ("parquet", _) => {
                return Sheet::read_parquet(path, name)?.into_labelled(columns, purpose);
            }
            ("csv" | "tsv" | "txt" | "dat", None) => {
                return Sheet::read_delimited(path, None)?.into_labelled(columns, purpose);
            }
            ("npy" | "csv" | "tsv" | "txt" | "dat", Some(_)) => {
                return build_error("the file holds one matrix, with no name");
            }
            _ => {
                return build_error(
                    "the file's name must end in .npy, .npz, .safetensors, .parquet, .csv, .tsv or .txt",
                );
            }
        };
        let row_count = array.rows.nrows();
        for (what, count) in
            [("labels", array.labels.len()), ("text hashes", array.text_hashes.len())]
        {
            if count != 0 && count != row_count {
                return build_error(&format!("the file has {count} {what} for {row_count} rows"));
            }
        }
        if !array.labels.is_empty() || array.rows.ncols() == 0 {
            return Ok(array);
        }
        let sheet = Sheet::from_matrix(path, array.rows.as_ref());
        drop(array);
        sheet.into_labelled(columns, purpose)
    }

    fn read_bundle(path: &Path, name: Option<&str>) -> Result<Self> {
        let name = select_tensor_name(path, Bundle::names_in(path)?, name)?;
        let mut bundle = Bundle::load_only(path, &name)?;
        let mut matrix = Self::from_rows(path, bundle.take(&name)?);
        let hashes = bundle.provenance.get("text_hashes").unwrap_or_default();
        matrix.text_hashes = hashes.split_terminator(',').map(String::from).collect();
        matrix.label_kind = match bundle.provenance.get_fields().has_line_labels {
            Some(true) => LabelKind::RowNumber,
            _ => infer_label_kind(&bundle.labels),
        };
        matrix.labels = bundle.labels;
        Ok(matrix)
    }

    fn read_npz(path: &Path, name: Option<&str>) -> Result<Self> {
        let mut file = NpzFile::open(path, MAX_NPZ_EXPANSION)?;
        let mut names = file.list_names();
        let has_labels = names.extract_if(.., |name| name == "labels").count() > 0;
        let name = select_tensor_name(path, names, name)?;
        let rows = file.read_array(&name)?.to_matrix()?;
        let labels = if has_labels {
            file.read_array("labels")?.to_labels()?
        } else {
            // An array that lacks one label for each row, such as token ids, is something else.
            let read_ids = |id_name| file.read_array(id_name).ok()?.to_labels().ok();
            let id_names = NPZ_ID_NAMES.into_iter().filter(|id_name| *id_name != name);
            id_names.filter_map(read_ids).find(|ids| ids.len() == rows.nrows()).unwrap_or_default()
        };
        Ok(Self { label_kind: infer_label_kind(&labels), labels, ..Self::from_rows(path, rows) })
    }
}

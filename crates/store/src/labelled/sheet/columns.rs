//! A sheet's columns and their values.

use std::path::{Path, PathBuf};

use faer::{Mat, MatRef};

use crate::{Error, Result};

/// How a column's values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    /// Mostly not numbers.
    Text,
    /// Whole numbers that the file does not mark as measurements.
    Integer,
    Float,
}

#[derive(Debug)]
pub(super) struct Column {
    pub(super) name: Option<String>,
    pub(super) notation: Notation,
    /// NaN where a cell is not a number.
    pub(super) values: Vec<f64>,
    /// The cells as written. Empty for floats.
    pub(super) cells: Vec<String>,
    /// The line and description of the first cell that is not a number.
    pub(super) invalid_cell: Option<(Option<usize>, String)>,
}

/// Every column of a file.
#[derive(Debug)]
pub(crate) struct Sheet {
    pub(super) path: PathBuf,
    pub(super) columns: Vec<Column>,
    /// The features, if the file keeps them apart from its other columns.
    pub(super) embeddings: Option<Mat<f64>>,
}

impl Sheet {
    /// The columns of a stored array, which have no names.
    pub fn from_matrix(path: &Path, matrix: MatRef<'_, f64>) -> Self {
        let build_column = |index| Column {
            name: None,
            notation: Notation::Float,
            values: matrix.col(index).iter().copied().collect(),
            cells: Vec::new(),
            invalid_cell: None,
        };
        Self {
            path: path.into(),
            columns: (0..matrix.ncols()).map(build_column).collect(),
            embeddings: None,
        }
    }

    pub fn count_rows(&self) -> usize {
        let embedding_count = self.embeddings.as_ref().map_or(0, Mat::nrows);
        self.columns.first().map_or(embedding_count, |column| column.values.len())
    }

    /// Joins the columns at `indices`, each of which must hold only numbers.
    pub(super) fn build_matrix(&self, indices: &[usize]) -> Result<Mat<f64>> {
        let invalid_cells =
            indices.iter().filter_map(|&index| self.columns[index].invalid_cell.as_ref());
        if let Some((line, reason)) = invalid_cells.min_by_key(|(line, _)| *line) {
            return Err(Error::content(&self.path, *line, reason));
        }
        Ok(Mat::from_fn(self.count_rows(), indices.len(), |row, index| {
            self.columns[indices[index]].values[row]
        }))
    }
}

impl Column {
    pub(super) fn to_strings(&self) -> Vec<String> {
        match self.notation {
            Notation::Float => self.values.iter().map(f64::to_string).collect(),
            _ => self.cells.clone(),
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.values.iter().all(|value| value.fract() == 0.0)
    }
}

/// A column's name in quotation marks, or else its number from 1.
pub(super) fn describe_column(name: Option<&str>, index: usize) -> String {
    match name {
        Some(name) if !name.is_empty() => format!("column {name:?}"),
        _ => format!("column {}", index + 1),
    }
}

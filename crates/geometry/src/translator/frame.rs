//! One side of a translator: from raw rows to principal coordinates and back.

use std::sync::Arc;

use faer::{Mat, MatRef, Row, RowRef};

use crate::linalg::{map_entries, matmul};
use crate::{Error, LanguageMeans, Result, Standardiser, check};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Frame {
    pub standardiser: Standardiser,
    /// `[width, rank]`, with orthonormal columns.
    pub basis: Mat<f64>,
    pub languages: Option<LanguageMeans>,
}

impl Frame {
    pub fn width(&self) -> usize {
        self.basis.nrows()
    }

    pub fn scaled(&self, offsets: MatRef<'_, f64>) -> Mat<f64> {
        map_entries(offsets, |_, column, offset| offset / self.standardiser.scale[column])
    }

    /// The coordinates of raw displacements.
    pub fn project(&self, offsets: MatRef<'_, f64>) -> Mat<f64> {
        matmul(self.scaled(offsets).as_ref(), self.basis.as_ref())
    }

    /// The raw displacements with these coordinates.
    pub fn lift(&self, coordinates: MatRef<'_, f64>) -> Mat<f64> {
        let scaled = matmul(coordinates, self.basis.transpose());
        map_entries(scaled.as_ref(), |_, column, value| value * self.standardiser.scale[column])
    }
}

/// A frame, and the mean that its rows are measured from.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Side {
    pub frame: Arc<Frame>,
    /// `None` until one of several languages is chosen: a wrong mean would move every threshold.
    pub mean: Option<Row<f64>>,
}

impl Side {
    pub fn new(frame: Arc<Frame>) -> Self {
        let ambiguous = frame.languages.as_ref().is_some_and(|means| means.languages.len() > 1);
        Self { mean: (!ambiguous).then(|| frame.standardiser.mean.clone()), frame }
    }

    pub fn mean(&self) -> Result<RowRef<'_, f64>> {
        self.mean
            .as_ref()
            .map(Row::as_ref)
            .ok_or_else(|| Error::LanguageNeeded { known: self.languages() })
    }

    pub fn in_language(&self, language: &str) -> Result<Self> {
        let unknown = || Error::UnknownLanguage { language: language.into(), known: Vec::new() };
        let mean = self.frame.languages.as_ref().ok_or_else(unknown)?.of(language)?;
        Ok(Self { frame: self.frame.clone(), mean: Some(mean.to_owned()) })
    }

    pub fn language_free(&self) -> Self {
        Self { frame: self.frame.clone(), mean: Some(self.frame.standardiser.mean.clone()) }
    }

    pub fn languages(&self) -> Vec<String> {
        self.frame.languages.as_ref().map(|means| means.languages.clone()).unwrap_or_default()
    }

    /// The coordinates of raw points.
    pub fn coordinates(&self, rows: MatRef<'_, f64>) -> Result<Mat<f64>> {
        check::of_width(rows, self.frame.width())?;
        let (mean, scale) = (self.mean()?, &self.frame.standardiser.scale);
        let scaled = map_entries(rows, |_, column, value| (value - mean[column]) / scale[column]);
        Ok(matmul(scaled.as_ref(), self.frame.basis.as_ref()))
    }
}

use faer::{Mat, MatRef};

use crate::rows::{Rows, split_into_blocks};
use crate::{Error, Result, check};

/// Directions handed to a map at once.
const MAP_BLOCK: usize = 2048;

/// The directions of some features, one in each row, at unit length.
///
/// A feature whose row is zero has no direction. It stays zero, and its cosine with anything is 0.
///
/// ```
/// use conceptology_sae::{Dictionary, faer::mat};
///
/// let dictionary = Dictionary::new(mat![[3.0, 4.0], [0.0, -2.0]].as_ref())?;
/// assert_eq!(dictionary.directions(), mat![[0.6, 0.8], [0.0, -1.0]]);
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Dictionary {
    pub(crate) rows: Rows,
}

impl Dictionary {
    /// From rows of any length.
    ///
    /// # Errors
    /// If the matrix is empty, or a value is not finite.
    pub fn new(directions: MatRef<'_, f32>) -> Result<Self> {
        check::dictionary_size(directions.nrows(), directions.ncols())?;
        check::of_width(directions, directions.ncols())?;
        Ok(Self::from_rows_unchecked(Rows::from_matrix(directions)))
    }

    /// From rows that lie end to end, without a copy.
    ///
    /// # Errors
    /// As [`Dictionary::new`], or if the last row is not whole.
    pub fn from_row_major(values: Vec<f32>, width: usize) -> Result<Self> {
        check::dictionary_size(values.len() / width.max(1), width)?;
        let (count, whole) = (values.len() as f64, values.len().is_multiple_of(width));
        check::in_range("the number of values", count, whole, "a multiple of the width")?;
        let rows = Rows { values, width };
        check::of_width(rows.view(), width)?;
        Ok(Self::from_rows_unchecked(rows))
    }

    /// Uniformly random directions: the plainest null for a match.
    ///
    /// # Errors
    /// If either size is zero, or their product is absurd.
    pub fn random(features: usize, width: usize, seed: u64) -> Result<Self> {
        check::dictionary_size(features, width)?;
        Ok(Self::from_rows_unchecked(Rows::random(features, width, seed)))
    }

    pub(crate) fn from_rows_unchecked(rows: Rows) -> Self {
        Self { rows: rows.normalised() }
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.rows.len()
    }

    /// The number of dimensions.
    pub fn width(&self) -> usize {
        self.rows.width
    }

    /// The unit rows.
    pub fn directions(&self) -> MatRef<'_, f32> {
        self.rows.view()
    }

    /// Only the features at `indices`, in that order.
    ///
    /// # Errors
    /// If there are none, or one is out of range.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        check::features(indices, self.features())?;
        let values = indices.iter().flat_map(|&index| &self.rows[index]).copied().collect();
        Ok(Self { rows: Rows { values, width: self.width() } })
    }

    /// These directions in another space, of any width. `map` is called on one block of rows after
    /// another; with `conceptology-geometry` it is `|block| translator.map_directions(block)`.
    ///
    /// ```
    /// use std::convert::Infallible;
    /// use conceptology_sae::{Dictionary, faer::mat};
    ///
    /// let turn = mat![[0.0, 1.0], [-1.0, 0.0]];
    /// let dictionary = Dictionary::new(mat![[1.0, 0.0]].as_ref())?;
    /// let turned = dictionary.mapped(|block| Ok::<_, Infallible>(block * &turn))?;
    /// assert_eq!(turned.directions(), mat![[0.0, 1.0]]);
    /// # Ok::<(), conceptology_sae::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `map` fails, changes the number of rows, or gives a value that is not finite.
    pub fn mapped<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        &self,
        mut map: impl FnMut(MatRef<'_, f64>) -> Result<Mat<f64>, E>,
    ) -> Result<Self> {
        self.map_blocks(&mut |block| map(block).map_err(|cause| Error::Map { cause: cause.into() }))
    }

    fn map_blocks(&self, map: &mut dyn FnMut(MatRef<'_, f64>) -> Result<Mat<f64>>) -> Result<Self> {
        let mut mapped: Option<Rows> = None;
        for range in split_into_blocks(self.features(), MAP_BLOCK) {
            let block = map(self.copy_block_as_f64(&range).as_ref())?;
            check::same("the numbers of rows before and after a map", range.len(), block.nrows())?;
            check::dictionary_size(self.features(), block.ncols())?;
            let rows = mapped.get_or_insert_with(|| Rows::zeros(self.features(), block.ncols()));
            check::of_width(block.as_ref(), rows.width)?;
            for (feature, values) in range.zip(block.row_iter()) {
                rows[feature].iter_mut().zip(values.iter()).for_each(|(to, &x)| *to = x as f32);
            }
        }
        Ok(Self::from_rows_unchecked(mapped.expect("a dictionary has at least one block")))
    }

    fn copy_block_as_f64(&self, range: &std::ops::Range<usize>) -> Mat<f64> {
        let block = self.rows.block(range);
        Mat::from_fn(block.nrows(), block.ncols(), |row, column| block[(row, column)].into())
    }
}

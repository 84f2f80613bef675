//! The same concepts in several languages.

use faer::{Mat, MatRef, Row, RowRef};

use crate::linalg::{compute_column_means, map_entries};
use crate::{Error, Result, Retrieval, Standardiser, check, select_rows};

/// One model's rows for a parallel corpus: a matrix for each language, in which row `i` is always
/// concept `i`. Paraphrases or registers serve as "languages" too.
///
/// ```
/// use conceptology_geometry::{Parallel, faer::mat};
///
/// let english = mat![[1.0, 10.0], [3.0, 10.0]];
/// let french = mat![[1.0, 20.0], [3.0, 20.0]];
/// let parallel = Parallel::new([("eng", english), ("fra", french)])?;
/// assert_eq!(parallel.centroids(), mat![[1.0, 15.0], [3.0, 15.0]]);
///
/// let erased = parallel.erased(&parallel.language_means())?;
/// assert_eq!(erased.rows("eng")?, erased.rows("fra")?);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Parallel {
    languages: Vec<String>,
    rows: Vec<Mat<f64>>,
}

impl Parallel {
    /// From each language's name and rows.
    ///
    /// # Errors
    /// If there is no language, one is repeated, the shapes differ, or a value is not finite.
    pub fn new(languages: impl IntoIterator<Item = (impl Into<String>, Mat<f64>)>) -> Result<Self> {
        let (languages, rows) =
            languages.into_iter().map(|(name, rows)| (name.into(), rows)).unzip();
        Self { languages, rows }.checked()
    }

    fn checked(self) -> Result<Self> {
        check::at_least("languages", self.languages.len(), 1)?;
        for (index, (language, rows)) in self.languages.iter().zip(&self.rows).enumerate() {
            if self.languages[..index].contains(language) {
                return Err(Error::RepeatedLanguage { language: language.clone() });
            }
            check::same("the languages' numbers of rows", self.concepts(), rows.nrows())?;
            check::same("the languages' widths", self.width(), rows.ncols())?;
            check::matrix(rows.as_ref(), 1)?;
        }
        Ok(self)
    }

    /// The languages, in the order given.
    pub fn languages(&self) -> &[String] {
        &self.languages
    }

    /// The number of concepts.
    pub fn concepts(&self) -> usize {
        self.rows[0].nrows()
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.rows[0].ncols()
    }

    /// One language's rows.
    ///
    /// # Errors
    /// [`Error::UnknownLanguage`].
    pub fn rows(&self, language: &str) -> Result<MatRef<'_, f64>> {
        Ok(self.rows[position(&self.languages, language)?].as_ref())
    }

    /// Only the concepts at `indices`, in that order.
    ///
    /// # Errors
    /// If there are none, or one is out of range.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        check::at_least("concepts", indices.len(), 1)?;
        let rows = self.rows.iter().map(|rows| select_rows(rows.as_ref(), indices));
        Ok(Self { languages: self.languages.clone(), rows: rows.collect::<Result<_>>()? })
    }

    /// The first half of the languages, and the rest.
    ///
    /// # Errors
    /// If there is only one language.
    pub fn halves(&self) -> Result<[Self; 2]> {
        let count = self.languages.len();
        check::at_least("languages", count, 2)?;
        Ok([0..count / 2, count / 2..count].map(|half| Self {
            languages: self.languages[half.clone()].to_vec(),
            rows: self.rows[half].to_vec(),
        }))
    }

    /// Each concept's mean over the languages. Erasing language first would give the same.
    pub fn centroids(&self) -> Mat<f64> {
        let sum = |i, j| self.rows.iter().map(|rows| rows[(i, j)]).sum::<f64>();
        Mat::from_fn(self.concepts(), self.width(), |i, j| sum(i, j) / self.rows.len() as f64)
    }

    /// Each language's mean over the concepts. Take it from the fit split.
    pub fn language_means(&self) -> LanguageMeans {
        let means: Vec<_> =
            self.rows.iter().map(|rows| compute_column_means(rows.as_ref())).collect();
        let means = Mat::from_fn(means.len(), self.width(), |language, j| means[language][j]);
        LanguageMeans { languages: self.languages.clone(), means }
    }

    /// These rows with language erased: see [`LanguageMeans::erase`].
    ///
    /// # Errors
    /// If `means` lacks one of the languages or has another width.
    pub fn erased(&self, means: &LanguageMeans) -> Result<Self> {
        let erase = |(language, rows): (&String, &Mat<f64>)| means.erase(language, rows.as_ref());
        let rows = self.languages.iter().zip(&self.rows).map(erase).collect::<Result<_>>()?;
        Ok(Self { languages: self.languages.clone(), rows })
    }

    /// How well these rows carry concept and not wording, from 0 to 1: the mean reciprocal rank of
    /// finding a concept's centroid in one half of the languages from that in the other, both
    /// ways, with each half standardised. A model's *concept peak* is the block where it is highest.
    ///
    /// # Errors
    /// If there is only one language or concept, or the rows do not vary.
    pub fn concept_score(&self) -> Result<f64> {
        let [there, back] = self.retrieval_across_languages()?;
        Ok((there.mean_reciprocal_rank() + back.mean_reciprocal_rank()) / 2.0)
    }

    /// The two retrievals behind [`Parallel::concept_score`]: from the first half of the languages
    /// to the second, and back.
    ///
    /// # Errors
    /// If there are under 2 languages or concepts.
    pub fn retrieval_across_languages(&self) -> Result<[Retrieval; 2]> {
        check::at_least("concepts", self.concepts(), 2)?;
        let [first, second] = self.halves()?.map(|half| {
            let centroids = half.centroids();
            Standardiser::fit_unchecked(centroids.as_ref(), true)
                .apply_unchecked(centroids.as_ref())
        });
        let there = Retrieval::cosine(first.as_ref(), second.as_ref())?;
        Ok([there, Retrieval::cosine(second.as_ref(), first.as_ref())?])
    }
}

/// Where each language's rows lie, from [`Parallel::language_means`].
#[derive(Clone, Debug, PartialEq)]
pub struct LanguageMeans {
    pub(crate) languages: Vec<String>,
    pub(crate) means: Mat<f64>,
}

impl LanguageMeans {
    /// The mean of one language.
    ///
    /// # Errors
    /// [`Error::UnknownLanguage`].
    pub fn of(&self, language: &str) -> Result<RowRef<'_, f64>> {
        Ok(self.means.row(position(&self.languages, language)?))
    }

    /// Moves `rows` from their language's mean to the mean of all languages, where centroids lie.
    ///
    /// # Errors
    /// If the language is unknown, the width differs, or a value is not finite.
    pub fn erase(&self, language: &str, rows: MatRef<'_, f64>) -> Result<Mat<f64>> {
        check::of_width(rows, self.means.ncols())?;
        let offset: Row<f64> = self.of(language)? - compute_column_means(self.means.as_ref());
        Ok(map_entries(rows, |_, column, value| value - offset[column]))
    }
}

fn position(known: &[String], language: &str) -> Result<usize> {
    let unknown = || Error::UnknownLanguage { language: language.into(), known: known.to_vec() };
    known.iter().position(|name| name == language).ok_or_else(unknown)
}

//! A corpus as one model represents it, with the spelling and length controls.

use anyhow::Result;
use conceptology_geometry::Parallel;
use conceptology_nulls::{Permutation, RandomEmbeddings};
use conceptology_residual::Encoded;
use faer::{Mat, MatRef};

use crate::pipeline::corpus::Corpus;

/// One model's rows for every concept of a corpus, and those of its two controls.
#[derive(Clone, Debug)]
pub struct CorpusFeatures {
    /// The model's pooled activations.
    pub rows: Parallel,
    /// Means of random embeddings of the same tokens.
    pub lexical: Parallel,
    /// One column: 1 over the token count, which is the weight of an attention sink in a mean.
    pub inverse_lengths: Parallel,
}

impl CorpusFeatures {
    /// The first half of the languages, and the rest.
    pub(super) fn split_languages(&self) -> Result<[Self; 2]> {
        let [rows, other_rows] = self.rows.halves()?;
        let [lexical, other_lexical] = self.lexical.halves()?;
        let [inverse_lengths, other_lengths] = self.inverse_lengths.halves()?;
        Ok([
            Self { rows, lexical, inverse_lengths },
            Self { rows: other_rows, lexical: other_lexical, inverse_lengths: other_lengths },
        ])
    }

    /// The null that permutes `concepts` within strata of nearly equal length.
    pub(super) fn build_length_null(&self, concepts: &[usize]) -> Result<Permutation> {
        stratify_by_length(self.inverse_lengths.select(concepts)?.centroids().col_as_slice(0))
    }
}

/// The null that permutes items within strata of nearly equal `lengths`.
pub(super) fn stratify_by_length(lengths: &[f64]) -> Result<Permutation> {
    // Fewer items need smaller strata for each to span as narrow a range of lengths.
    Ok(Permutation::within_nearest(lengths, (lengths.len() / 40).clamp(5, 10))?)
}

/// The lexical baseline's row for each of `texts`.
pub(super) fn pool_embeddings(embeddings: RandomEmbeddings, texts: &[Encoded]) -> Result<Mat<f64>> {
    Ok(embeddings.pool(&Vec::from_iter(texts.iter().map(Encoded::pooled_ids)))?)
}

/// `rows` has the first concept in every language of `corpus`, then the second, and so on.
pub fn group_by_language(corpus: &Corpus, rows: MatRef<'_, f64>) -> Result<Parallel> {
    let languages = corpus.get_languages();
    let select_language = |language: usize| {
        Mat::from_fn(rows.nrows() / languages.len(), rows.ncols(), |concept, column| {
            rows[(concept * languages.len() + language, column)]
        })
    };
    Ok(Parallel::new(languages.iter().zip((0..).map(select_language)))?)
}

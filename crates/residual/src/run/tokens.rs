//! Streaming one row for each token.

use std::collections::BTreeMap;
use std::sync::Mutex;

use faer::MatRef;

use super::pass::check_finite;
use super::progress::ProgressCounter;
use super::settings::Run;
use super::text::{IndexedText, count_tokens};
use crate::tensor::into_values;
use crate::{Error, Input, Result, Site};

/// The approximate number of values that are buffered before the visitor is called.
const BUFFER_VALUE_COUNT: usize = 1 << 24;

/// One text's tokens at one site, from [`Run::read_tokens`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tokens {
    /// The index of the text in the caller's list.
    pub text: usize,
    /// The site at which the rows were read.
    pub site: Site,
    /// The index of each row in the text's [`Encoded::ids`](crate::Encoded::ids).
    pub positions: Vec<usize>,
    values: Vec<f32>,
    width: usize,
}

impl Tokens {
    /// One row for each of the positions.
    pub fn rows(&self) -> MatRef<'_, f32> {
        MatRef::from_row_major_slice(&self.values, self.positions.len(), self.width)
    }
}

impl Run<'_> {
    /// Passes `visit` the tokens that [`Run::read`] would pool, text by text in the order given,
    /// in bounded memory. A text whose tokens are all sinks has no rows.
    ///
    /// ```
    /// # use conceptology_residual::{Error, Model};
    /// # let model = Model::load("tests/fixtures/llama")?;
    /// let mut count = 0;
    /// model.run().read_tokens(&["a cat", "two small dogs"], &[1], |tokens| {
    ///     count += tokens.rows().nrows();
    ///     Ok::<_, Error>(())
    /// })?;
    /// assert_eq!(count, model.tokenize("a cat")?.len() + model.tokenize("two small dogs")?.len());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Run::read`], or the first from `visit`.
    pub fn read_tokens<E: From<Error>>(
        &self,
        texts: &[impl Clone + Into<Input>],
        sites: &[impl Copy + Into<Site>],
        mut visit: impl FnMut(Tokens) -> Result<(), E>,
    ) -> Result<(), E> {
        let (sites, texts) = (self.normalise_sites(sites)?, self.encode_indexed(texts)?);
        let progress = self.create_progress_counter(count_tokens(&texts));
        for chunk in split_into_chunks(&texts, self.model.width() * sites.len()) {
            self.collect_tokens(chunk, &sites, &progress)?.into_iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }

    /// The result is sorted by text, and then by site.
    pub(super) fn collect_tokens(
        &self,
        texts: &[IndexedText],
        sites: &[Site],
        progress: &ProgressCounter<'_>,
    ) -> Result<Vec<Tokens>> {
        let width = self.model.width();
        let depth = sites.iter().map(|site| site.get_depth()).max().unwrap_or(0);
        self.measure_baseline_norms(depth)?;
        let results = Mutex::new(BTreeMap::new());
        self.run_batches(texts, &self.plan_batches(texts), depth, progress, &|pass| {
            for &site in sites.iter().filter(|site| site.get_depth() == pass.depth) {
                let stream = into_values(pass.get_rows(site).clone());
                for (sequence_index, positions) in
                    pass.select_pooled_positions().into_iter().enumerate()
                {
                    let text = pass.texts[sequence_index].1.text_index;
                    let rows = &pass.get_layout().sequence_rows[sequence_index];
                    let get_row = |&position: &usize| &stream[rows[position] * width..][..width];
                    let values = positions.iter().map(get_row).collect::<Vec<_>>().concat();
                    check_finite(&values, text, site)?;
                    let tokens = Tokens { text, site, positions, values, width };
                    results.lock().expect("no worker panicked").insert((text, site), tokens);
                }
            }
            Ok(())
        })?;
        Ok(results.into_inner().expect("no worker panicked").into_values().collect())
    }
}

/// Splits `texts` into consecutive chunks that each fill the buffer, at `width` values per token.
pub(super) fn split_into_chunks(
    texts: &[IndexedText],
    width: usize,
) -> impl Iterator<Item = &[IndexedText]> {
    let mut value_count = 0;
    texts.split_inclusive(move |text| {
        value_count += text.encoded.ids.len() * width;
        let is_full = value_count >= BUFFER_VALUE_COUNT;
        if is_full {
            value_count = 0;
        }
        is_full
    })
}

//! Tokens of two models that end at the same byte of a text, whatever their tokenizers.

use std::collections::HashMap;

use faer::{Mat, MatRef, RowRef};

use super::settings::Run;
use super::text::count_tokens;
use super::tokens::{Tokens, split_into_chunks};
use crate::{Error, Input, Result, Site};

/// An input as one model renders it.
struct TokenOffsets {
    text: String,
    /// Each token's position, and the byte offset in `text` at which that token ends.
    ends: Vec<(usize, usize)>,
}

impl Run<'_> {
    /// The positions, in this run and in `other`, of the tokens of `input` that end at the same byte.
    /// Where two chat templates differ, only the messages and the answer are paired.
    ///
    /// # Errors
    /// If the chat template or a tokenizer fails.
    pub fn token_pairs(
        &self,
        other: &Run<'_>,
        input: impl Into<Input>,
    ) -> Result<Vec<(usize, usize)>> {
        let input = input.into();
        let (offsets, other_offsets) =
            (self.compute_token_offsets(&input)?, other.compute_token_offsets(&input)?);
        let mut parts = input.list_texts();
        parts.extend(input.answer.as_deref());
        if offsets.text == other_offsets.text {
            parts = vec![&offsets.text];
        }
        let other_positions = other_offsets.index_positions(&parts);
        let mut pairs: Vec<_> = offsets
            .index_positions(&parts)
            .into_iter()
            .filter_map(|(end, position)| Some((position, *other_positions.get(&end)?)))
            .collect();
        pairs.sort_unstable();
        Ok(pairs)
    }

    /// Streams the rows of paired tokens, from this model at `site` and from the run and site in
    /// `other`, in chunks of bounded size. A pair is skipped if either token is a sink or is not pooled.
    ///
    /// ```
    /// # use conceptology_residual::{Error, Model};
    /// let (llama, bert) = (Model::load("tests/fixtures/llama")?, Model::load("tests/fixtures/bert")?);
    /// llama.run().read_token_pairs(1, (&bert.run(), 2), &["The sea is calm."], |rows, other_rows| {
    ///     assert!(rows.nrows() >= 4 && rows.nrows() == other_rows.nrows());
    ///     Ok::<_, Error>(())
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Run::read`], or the first from `visit`.
    pub fn read_token_pairs<E: From<Error>>(
        &self,
        site: impl Into<Site>,
        other: (&Run<'_>, impl Into<Site>),
        texts: &[impl Clone + Into<Input>],
        mut visit: impl FnMut(MatRef<'_, f64>, MatRef<'_, f64>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read_token_pairs_with_positions(site, other, texts, |rows, other_rows, _| {
            visit(rows, other_rows)
        })
    }

    /// Like [`Run::read_token_pairs`], and also passes `visit` each row's text index and its
    /// position in this model's [`Encoded::ids`](crate::Encoded::ids).
    pub fn read_token_pairs_with_positions<E: From<Error>>(
        &self,
        site: impl Into<Site>,
        (other, other_site): (&Run<'_>, impl Into<Site>),
        texts: &[impl Clone + Into<Input>],
        mut visit: impl FnMut(MatRef<'_, f64>, MatRef<'_, f64>, &[(usize, usize)]) -> Result<(), E>,
    ) -> Result<(), E> {
        let sites = self.normalise_sites(&[site.into()])?;
        let other_sites = other.normalise_sites(&[other_site.into()])?;
        let (encoded, other_encoded) = (self.encode_indexed(texts)?, other.encode_indexed(texts)?);
        let progress = self.create_progress_counter(count_tokens(&encoded));
        let other_progress = other.create_progress_counter(count_tokens(&other_encoded));
        for chunk in split_into_chunks(&encoded, self.model.width() + other.model.width()) {
            let other_chunk = &other_encoded[chunk[0].text_index..][..chunk.len()];
            let tokens = self.collect_tokens(chunk, &sites, &progress)?;
            let other_tokens = other.collect_tokens(other_chunk, &other_sites, &other_progress)?;
            let (mut rows, mut other_rows, mut positions) = (Vec::new(), Vec::new(), Vec::new());
            for (tokens, other_tokens) in tokens.iter().zip(&other_tokens) {
                for (position, other_position) in
                    self.token_pairs(other, texts[tokens.text].clone())?
                {
                    if let Some(row) = find_row(tokens, position)
                        && let Some(other_row) = find_row(other_tokens, other_position)
                    {
                        rows.push(row);
                        other_rows.push(other_row);
                        positions.push((tokens.text, position));
                    }
                }
            }
            if !positions.is_empty() {
                visit(stack_rows(&rows).as_ref(), stack_rows(&other_rows).as_ref(), &positions)?;
            }
        }
        Ok(())
    }

    fn compute_token_offsets(&self, input: &Input) -> Result<TokenOffsets> {
        let tokenizer = &self.model.tokenizer;
        let framed = tokenizer.frame_input(0, input, self.protocol)?;
        let ids = tokenizer.complete_encoding(&framed, input.answer.as_deref())?.ids;
        let rendered = framed.rendered.with_suffix(input.answer.as_deref().unwrap_or(""));
        // Offsets are valid only while `ids` match those of the text encoded in one piece.
        let rendered_ids = tokenizer.encode_rendered(&rendered)?;
        let id_pairs = rendered_ids.iter().zip(&ids[framed.text_start..]);
        let valid_count = id_pairs.take_while(|(a, b)| a == b).count();
        let ends =
            (framed.text_start..).zip(tokenizer.find_token_ends(&rendered)?).take(valid_count);
        let ends = ends.filter_map(|(position, end)| Some((position, end?))).collect();
        Ok(TokenOffsets { text: rendered.text, ends })
    }
}

impl TokenOffsets {
    /// Maps `(index in parts, end offset within that part)` to the token's position. `parts` are
    /// substrings of the text, in order.
    fn index_positions(&self, parts: &[&str]) -> HashMap<(usize, usize), usize> {
        let (mut positions, mut search_end) = (HashMap::new(), self.text.len());
        // The search runs backwards, because a template's preamble may contain the same words.
        for (part_index, part) in parts.iter().enumerate().rev() {
            let Some(start) = self.text[..search_end].rfind(part) else { continue };
            for &(position, end) in &self.ends {
                if (start + 1..=start + part.len()).contains(&end) {
                    positions.insert((part_index, end - start), position);
                }
            }
            search_end = start;
        }
        positions
    }
}

fn find_row(tokens: &Tokens, position: usize) -> Option<RowRef<'_, f32>> {
    Some(tokens.rows().row(tokens.positions.binary_search(&position).ok()?))
}

/// `rows` must not be empty.
fn stack_rows(rows: &[RowRef<'_, f32>]) -> Mat<f64> {
    Mat::from_fn(rows.len(), rows[0].ncols(), |row, column| rows[row][column].into())
}

//! Rewriting the stream at the embeddings or after a block.

use std::sync::Arc;

use burn::tensor::{DType, Device, Tensor};

use crate::tensor::select_rows;
use crate::{Error, HookError, Model, Result, Site};

/// The return type of a hook: a tensor, or a `Result` of one.
pub trait HookOutput {
    /// The rewritten rows, or the hook's error.
    fn into_result(self) -> Result<Tensor<2>, HookError>;
}

impl HookOutput for Tensor<2> {
    fn into_result(self) -> Result<Tensor<2>, HookError> {
        Ok(self)
    }
}

impl<E: Into<HookError>> HookOutput for Result<Tensor<2>, E> {
    fn into_result(self) -> Result<Tensor<2>, HookError> {
        self.map_err(Into::into)
    }
}

/// The token of one row that a hook receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenPosition {
    /// The index of its text or prompt in the caller's list.
    pub text: usize,
    /// Its index in that text's [`Encoded::ids`](crate::Encoded::ids), or beyond them if it was
    /// generated.
    pub position: usize,
    /// The index of the answer token that this row predicts: 0 for the prompt's last row, and
    /// negative before that.
    pub step: isize,
}

/// Converts to `(text, step)`, for crates that do not depend on this one.
impl From<TokenPosition> for (usize, isize) {
    fn from(token: TokenPosition) -> Self {
        (token.text, token.step)
    }
}

type RewriteFn<'a> =
    dyn Fn(Tensor<2>, &[TokenPosition]) -> Result<Tensor<2>, HookError> + Send + Sync + 'a;

#[derive(Clone)]
pub(super) struct Hook<'a> {
    pub site: Site,
    pub rewrite: Arc<RewriteFn<'a>>,
}

impl Hook<'_> {
    pub fn check_site(&self, model: &Model) -> Result<()> {
        if self.site != Site::from_depth(self.site.get_depth()) {
            return Err(Error::invalid_argument(
                "a hook's site",
                "the embeddings or a block",
                self.site,
            ));
        }
        model.check_block(self.site)
    }

    /// Returns `stream` with `rows` rewritten. `tokens` has one entry for each of `rows`.
    pub fn rewrite_rows(
        &self,
        stream: &Tensor<2>,
        rows: &[usize],
        tokens: &[TokenPosition],
        device: &Device,
    ) -> Result<Tensor<2>> {
        if rows.is_empty() {
            return Ok(stream.clone());
        }
        let wrap_error = |cause| Error::Hook { site: self.site, cause };
        let input = select_rows(stream, rows.iter().copied(), device);
        let input_shape = input.dims();
        let output = (self.rewrite)(input, tokens).map_err(wrap_error)?;
        let output_shape = output.dims();
        if output_shape != input_shape {
            let cause =
                format!("the hook received shape {input_shape:?} and returned {output_shape:?}");
            return Err(wrap_error(cause.into()));
        }

        // The result is gathered from the concatenation of `stream` and `output`.
        let row_count = stream.dims()[0];
        let mut source_rows: Vec<usize> = (0..row_count).collect();
        for (output_row, &row) in rows.iter().enumerate() {
            source_rows[row] = row_count + output_row;
        }
        let output = output.cast(DType::F32).to_device(device);
        Ok(select_rows(&Tensor::cat(vec![stream.clone(), output], 0), source_rows, device))
    }
}

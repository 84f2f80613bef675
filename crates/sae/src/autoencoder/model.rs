//! An SAE's weights, encoding and decoding.

use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::activation::{Activation, Architecture, TOKEN_BLOCK, Tiles};
use super::codes::{Codes, Token};
use super::normalisation::{Frame, Normalisation};
use super::origin::Origin;
use crate::rows::{Rows, split_into_blocks};
use crate::top_k::Entry;
use crate::{Dictionary, Error, Result, check, simd};

/// A sparse autoencoder: from [`Sae::load`] or [`Training`](crate::Training).
///
/// It takes activations as transformers gives them, one row for each token, and applies whatever
/// centring, scaling and bias its files call for.
///
/// ```
/// use conceptology_sae::{Architecture, Sae, faer::Mat};
///
/// let sae = Sae::load("tests/fixtures/saelens/topk")?;
/// assert_eq!(sae.architecture(), Architecture::TopK { k: 3 });
///
/// let rows = Mat::from_fn(10, sae.width(), |i, j| ((i * j + 1) as f32).sin());
/// let codes = sae.encode(rows.as_ref())?;
/// assert!(codes.row(0).count() <= 3);
/// assert_eq!(sae.decode(&codes)?.shape(), rows.shape());
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Sae {
    /// One row for each feature, like the decoder.
    pub(crate) encoder: Rows,
    pub(crate) encoder_bias: Vec<f32>,
    pub(crate) decoder: Rows,
    pub(crate) decoder_bias: Vec<f32>,
    pub(crate) activation: Activation,
    pub(crate) subtracts_decoder_bias: bool,
    pub(crate) centres_inputs: bool,
    pub(crate) normalisation: Normalisation,
    pub(crate) origin: Origin,
}

impl Sae {
    /// The width of the activations that it reads.
    pub fn width(&self) -> usize {
        self.decoder.width
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.decoder.len()
    }

    /// How it chooses the active features.
    pub fn architecture(&self) -> Architecture {
        self.activation.architecture()
    }

    /// What is known of the model and hook point that it was trained on.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Records that it reads the output of `block` of `model`; [`Sae::save`] keeps that.
    pub fn trained_on(mut self, model: impl Into<String>, block: usize) -> Self {
        self.origin.model = Some(model.into());
        self.origin.hook = Some(Origin::format_block_hook(block));
        self
    }

    /// What each feature writes, one in each row, at its own length.
    pub fn decoder(&self) -> MatRef<'_, f32> {
        self.decoder.view()
    }

    /// A copy of the decoder's directions, for matching.
    pub fn dictionary(&self) -> Dictionary {
        Dictionary::from_rows_unchecked(self.decoder.clone())
    }

    /// [`Sae::dictionary`] without the copy.
    pub fn into_dictionary(self) -> Dictionary {
        Dictionary::from_rows_unchecked(self.decoder)
    }

    /// The active features of each row.
    ///
    /// # Errors
    /// If the width differs, or a value is not finite.
    pub fn encode(&self, rows: MatRef<'_, f32>) -> Result<Codes> {
        check::of_width(rows, self.width())?;
        let encode = |range: std::ops::Range<usize>| {
            self.encode_block(rows.subrows(range.start, range.len()))
        };
        let mut codes = Codes::empty(self.features());
        let pieces = split_into_blocks(rows.nrows(), TOKEN_BLOCK).into_par_iter().map(encode);
        for piece in pieces.collect::<Result<Vec<_>>>()? {
            codes.append(piece)?;
        }
        Ok(codes)
    }

    /// The rows that `codes` stand for, with each row's centring and normalisation undone.
    ///
    /// # Errors
    /// If the codes have another number of features.
    pub fn decode(&self, codes: &Codes) -> Result<Mat<f32>> {
        check::same("the numbers of features", self.features(), codes.features())?;
        let mut rows = Rows::zeros(codes.len(), self.width());
        rows.par_iter_mut()
            .zip(&codes.tokens)
            .for_each(|(row, token)| self.decode_into(row, &token.active, token.frame));
        match rows.values.iter().all(|value| value.is_finite()) {
            true => Ok(rows.view().to_owned()),
            false => Err(Error::Overflow { what: "a reconstruction" }),
        }
    }

    fn encode_block(&self, rows: MatRef<'_, f32>) -> Result<Codes> {
        let mut inputs = Rows::from_matrix(rows);
        let prepare = |row: &mut [f32]| {
            let norm = simd::norm(row);
            let frame = self.normalisation.apply(row, self.centres_inputs);
            if self.subtracts_decoder_bias {
                simd::add_scaled(row, -1.0, &self.decoder_bias);
            }
            (norm, frame)
        };
        let prepared: Vec<_> = inputs.iter_mut().map(prepare).collect();
        let tiles = Tiles { inputs: inputs.view(), encoder: &self.encoder };
        let active = self.activation.apply(tiles, &self.encoder_bias);
        if active.iter().flatten().any(|entry| !entry.value.is_finite()) {
            return Err(Error::Overflow { what: "a feature's activation" });
        }
        let tokens = active.into_iter().zip(prepared);
        let tokens = tokens.map(|(active, (norm, frame))| Token { active, norm, frame });
        Ok(Codes { features: self.features(), tokens: tokens.collect() })
    }

    pub(super) fn decode_into(&self, row: &mut [f32], active: &[Entry], frame: Frame) {
        row.copy_from_slice(&self.decoder_bias);
        for entry in active {
            simd::add_scaled(row, entry.value, &self.decoder[entry.index()]);
        }
        frame.undo(row);
    }

    /// Makes an SAE that was trained on `scale * x` take `x`, with the same activations.
    pub(crate) fn fold_input_scale(&mut self, scale: f32) {
        simd::scale(&mut self.encoder.values, scale);
        simd::scale(&mut self.decoder.values, scale.recip());
        simd::scale(&mut self.decoder_bias, scale.recip());
    }

    /// Moves each decoder row's length into the encoder. This changes which features win a TopK,
    /// so it is only for SAEs that were trained to rank them that way.
    pub(crate) fn fold_decoder_norms(&mut self) {
        let features = self.encoder.iter_mut().zip(&mut self.encoder_bias);
        for ((encoder, bias), decoder) in features.zip(self.decoder.iter_mut()) {
            let norm = simd::norm(decoder) as f32;
            simd::scale(encoder, norm);
            *bias *= norm;
            simd::scale(decoder, norm.max(f32::MIN_POSITIVE).recip());
        }
    }
}

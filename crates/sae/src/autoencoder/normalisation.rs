//! What is done to each token before encoding, and undone after decoding.

use crate::simd;

/// Parsed and displayed as SAELens spells it.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Normalisation {
    None,
    /// To a length of √width.
    #[strum(serialize = "constant_norm_rescale")]
    ConstantNorm,
    LayerNorm,
}

/// The way back to a token's own mean and scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Frame {
    scale: f32,
    shift: f32,
}

impl Normalisation {
    pub fn apply(self, row: &mut [f32], centre: bool) -> Frame {
        let shift = if centre || self == Self::LayerNorm { simd::mean(row) } else { 0.0 };
        row.iter_mut().for_each(|value| *value -= shift);
        let width = row.len() as f64;
        let (divisor, scale) = match self {
            Self::None => return Frame { scale: 1.0, shift },
            Self::ConstantNorm => {
                let scale = simd::norm(row) / width.sqrt();
                if scale > 0.0 { (scale, scale) } else { (1.0, 1.0) }
            }
            // SAELens adds its epsilon on the way in only.
            Self::LayerNorm => {
                let deviation = simd::norm(row) / (width - 1.0).max(1.0).sqrt();
                (deviation + 1e-5, deviation)
            }
        };
        row.iter_mut().for_each(|value| *value = (f64::from(*value) / divisor) as f32);
        Frame { scale: scale as f32, shift }
    }
}

impl Frame {
    pub fn undo(self, row: &mut [f32]) {
        row.iter_mut().for_each(|value| *value = *value * self.scale + self.shift);
    }
}

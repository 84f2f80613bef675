//! From the encoder's products to the few features that are active.

use faer::MatRef;

use crate::rows::{Rows, dot_products, split_into_blocks};
use crate::simd::{find_indices_at_threshold, vectorised};
use crate::top_k::{Entry, TopKHeaps};

/// Tokens that one thread encodes at once: the height of faer's widest kernel.
pub(crate) const TOKEN_BLOCK: usize = 96;
/// Features in one product, which then stays in cache while it is read.
const FEATURE_BLOCK: usize = 1024;

/// How an [`Sae`](crate::Sae) chooses its active features from their pre-activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Architecture {
    /// Every positive one.
    Relu,
    /// Every positive one that is above its own threshold.
    JumpRelu,
    /// Those whose gate is open, with a magnitude that is computed apart.
    Gated,
    /// The largest few, if they are positive.
    TopK {
        /// How many.
        k: usize,
    },
    /// The largest in each group of neighbouring features, if it is positive.
    GroupMax {
        /// The number of groups.
        k: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Activation {
    Relu,
    JumpRelu {
        thresholds: Vec<f32>,
    },
    /// The encoder's bias is the magnitude's.
    Gated {
        gate_bias: Vec<f32>,
        log_scales: Vec<f32>,
    },
    TopK {
        k: usize,
    },
    GroupMax {
        k: usize,
    },
}

/// The products of a block of tokens with every feature, made a tile at a time.
#[derive(Clone, Copy)]
pub(crate) struct Tiles<'a> {
    pub inputs: MatRef<'a, f32>,
    pub encoder: &'a Rows,
}

impl Tiles<'_> {
    /// Visits the features in order, each with its product for every token.
    fn for_each_feature(self, mut visit: impl FnMut(usize, &mut [f32])) {
        let mut tile = Vec::new();
        for range in split_into_blocks(self.encoder.len(), FEATURE_BLOCK) {
            // This way round faer copies the few tokens, and reads the encoder where it lies.
            dot_products(&mut tile, self.encoder.block(&range), self.inputs);
            for (feature, products) in range.zip(tile.chunks_exact_mut(self.inputs.nrows())) {
                visit(feature, products);
            }
        }
    }

    /// Each token's `k` largest positive pre-activations, largest first.
    pub fn top(self, bias: &[f32], k: usize) -> Vec<Vec<Entry>> {
        let mut heaps = TopKHeaps::new(self.inputs.nrows(), k, f32::MIN_POSITIVE);
        let mut tokens = Vec::new();
        self.for_each_feature(|feature, values| {
            let bias = bias[feature];
            vectorised(
                #[inline(always)]
                || {
                    values.iter_mut().for_each(|value| *value += bias);
                    find_indices_at_threshold(values, heaps.thresholds(), &mut tokens);
                },
            );
            for token in tokens.drain(..) {
                heaps.push(token, Entry::new(feature, values[token]));
            }
        });
        heaps.into_ranked()
    }

    /// The positive values of the function that `activation_of` gives for each feature.
    fn positive<F: Fn(f32) -> f32>(self, activation_of: impl Fn(usize) -> F) -> Vec<Vec<Entry>> {
        let mut active = vec![Vec::new(); self.inputs.nrows()];
        self.for_each_feature(|feature, products| {
            let values = products.iter().copied().map(activation_of(feature));
            for (entries, value) in active.iter_mut().zip(values).filter(|(_, x)| *x > 0.0) {
                entries.push(Entry::new(feature, value));
            }
        });
        active
    }
}

impl Activation {
    pub fn architecture(&self) -> Architecture {
        match *self {
            Self::Relu => Architecture::Relu,
            Self::JumpRelu { .. } => Architecture::JumpRelu,
            Self::Gated { .. } => Architecture::Gated,
            Self::TopK { k } => Architecture::TopK { k },
            Self::GroupMax { k } => Architecture::GroupMax { k },
        }
    }

    /// Each token's active features, in the order of their indices.
    pub fn apply(&self, tiles: Tiles<'_>, bias: &[f32]) -> Vec<Vec<Entry>> {
        let relu = || tiles.positive(|feature| move |product| product + bias[feature]);
        match self {
            Self::Relu => relu(),
            Self::JumpRelu { thresholds } => tiles.positive(|feature| {
                let (bias, threshold) = (bias[feature], thresholds[feature]);
                move |product| if product + bias > threshold { product + bias } else { 0.0 }
            }),
            Self::Gated { gate_bias, log_scales } => tiles.positive(|feature| {
                let (gate, scale) = (gate_bias[feature], log_scales[feature].exp());
                let bias = bias[feature];
                move |product| if product + gate > 0.0 { product * scale + bias } else { 0.0 }
            }),
            Self::TopK { k } => {
                let mut active = tiles.top(bias, *k);
                active.iter_mut().for_each(|entries| entries.sort_by_key(|entry| entry.feature));
                active
            }
            Self::GroupMax { k } => {
                let group = |entry: &Entry| entry.index() / (bias.len() / k);
                let best_of_each = |entries: Vec<Entry>| {
                    let groups = entries.chunk_by(|a, b| group(a) == group(b));
                    groups.filter_map(|members| members.iter().min().copied()).collect()
                };
                relu().into_iter().map(best_of_each).collect()
            }
        }
    }
}

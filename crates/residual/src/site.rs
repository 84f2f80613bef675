//! The points in a model at which activations can be read.

use std::fmt;

/// A point in a model at which activations are read. A `usize` converts to that block's output.
///
/// ```
/// use conceptology_residual::Site;
///
/// assert_eq!("mlp.3".parse::<Site>()?, Site::Mlp(3));
/// assert_eq!("5".parse::<Site>()?, Site::from(5));
/// assert_eq!(Site::Block(5).to_string(), "block.5");
/// # Ok::<(), conceptology_residual::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Site {
    /// `embeddings`: the stream that enters block 0.
    Embeddings,
    /// `block.N`: the stream after a block, indexed from 0, before any final norm.
    Block(usize),
    /// `attention.N`: the output of a block's attention, which is added to the stream.
    Attention(usize),
    /// `mlp.N`: the output of a block's MLP, which is added to the stream.
    Mlp(usize),
}

impl Site {
    /// The number of blocks that must run to reach this site.
    pub(crate) fn get_depth(self) -> usize {
        match self {
            Self::Embeddings => 0,
            Self::Block(block) | Self::Attention(block) | Self::Mlp(block) => {
                block.saturating_add(1)
            }
        }
    }

    /// The stream after `depth` blocks.
    pub(crate) fn from_depth(depth: usize) -> Self {
        depth.checked_sub(1).map_or(Self::Embeddings, Self::Block)
    }
}

impl From<usize> for Site {
    fn from(block: usize) -> Self {
        Self::Block(block)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embeddings => f.write_str("embeddings"),
            Self::Block(block) => write!(f, "block.{block}"),
            Self::Attention(block) => write!(f, "attention.{block}"),
            Self::Mlp(block) => write!(f, "mlp.{block}"),
        }
    }
}

//! How a text is framed, and which of its tokens are pooled.

use std::sync::LazyLock;

use strum::{Display, EnumString, VariantNames};

use crate::Error;

/// How texts are framed for a model, and which tokens are pooled and steered.
///
/// A decoder's first position is an attention sink, with a norm up to 150 times the others'. A
/// mean that includes it is mostly `sink / length`, which measures length and not meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = refuse_protocol)]
#[non_exhaustive]
pub enum Protocol {
    /// `default`: the tokenizer's leading special tokens, a newline that becomes the sink, then the
    /// text. Only the text's tokens are pooled, excluding attention sinks.
    /// A chat has no newline added, and is pooled from its first non-system message.
    /// An encoder gets its usual special tokens, which are not pooled.
    ///
    /// A token is a sink if its norm is over 3 times the median of its prompt's tokens. That median
    /// is first clamped to between 1 and 1.5 times an ordinary sentence's. If every token is a
    /// sink, as with a lone comma, the text is read again after a few ordinary tokens.
    #[default]
    Default,
    /// `paper`: the text as the tokenizer encodes it, and every token is pooled. The mean at an
    /// encoder's last block is then the embedding that sentence-transformers gives.
    Paper,
}

fn refuse_protocol(name: &str) -> Error {
    static CHOICES: LazyLock<String> = LazyLock::new(|| Protocol::VARIANTS.join(" or "));
    Error::unknown_name("protocol", name, &CHOICES)
}

/// How the [pooled tokens](crate::Encoded::pooled) of a text become one row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = refuse_pooling)]
#[non_exhaustive]
pub enum Pooling {
    /// `mean`: the mean of the pooled tokens.
    #[default]
    Mean,
    /// `last`: the last pooled token.
    Last,
}

fn refuse_pooling(name: &str) -> Error {
    static CHOICES: LazyLock<String> = LazyLock::new(|| Pooling::VARIANTS.join(" or "));
    Error::unknown_name("pooling", name, &CHOICES)
}

//! How a vector changes a stream, and where.

use std::str::FromStr;

use strum::{Display, EnumString, VariantNames};

use crate::{Error, Result};

/// What a strength `α` and a vector `v`, of direction `û`, do to a token's row `h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[strum(parse_err_ty = Error, parse_err_fn = build_unknown_rule_error)]
#[non_exhaustive]
pub enum Rule {
    /// `relative`: the paper's `h + α‖h‖û`. Each token moves by the same share of its own norm, so
    /// one strength means much the same in every model and block.
    #[default]
    Relative,
    /// `add`: `h + αv`, as in llama.cpp and repeng.
    Add,
    /// `keep-norm`: the paper's rule, scaled back to the norm of `h`.
    KeepNorm,
    /// `ablate`: `h - α(h·û)û`, which removes the direction at a strength of 1.
    Ablate,
}

/// The tokens that are steered. The prompt's last token is in both parts, as its row chooses
/// the first generated token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Positions {
    /// `all`.
    #[default]
    All,
    /// `prompt`.
    Prompt,
    /// `generated`: every row that chooses a generated token.
    Generated,
    /// `first:N`: the rows that choose the first so many generated tokens. A model then finishes
    /// what it has begun, and the rest of its answer is left alone.
    #[strum(to_string = "first:{0}")]
    First(u16),
}

impl Positions {
    /// Whether the row at `step` is among them. The prompt's last row is step 0.
    pub fn includes(self, step: isize) -> bool {
        match self {
            Self::All => true,
            Self::Prompt => step <= 0,
            Self::Generated => step >= 0,
            Self::First(count) => u16::try_from(step).is_ok_and(|step| step < count),
        }
    }
}

impl FromStr for Positions {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let first = name.strip_prefix("first:").and_then(|count| count.parse().ok());
        let mut candidates =
            [Self::All, Self::Prompt, Self::Generated].into_iter().chain(first.map(Self::First));
        candidates.find(|candidate| candidate.to_string() == name).ok_or_else(|| {
            Error::UnknownName {
                what: "positions",
                found: name.into(),
                expected: &["all", "prompt", "generated", "first:N"],
            }
        })
    }
}

fn build_unknown_rule_error(name: &str) -> Error {
    Error::UnknownName { what: "rule", found: name.into(), expected: Rule::VARIANTS }
}

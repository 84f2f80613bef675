//! Settings that families of every lineage have.

use serde::{Deserialize, Deserializer};

use crate::Result;
use crate::config::{ConfigFile, Count, Size};
use crate::network::{Activation, Heads};

/// transformers' names of the activation functions.
#[derive(Deserialize)]
#[serde(remote = "Activation", rename_all = "lowercase")]
enum ActivationName {
    #[serde(alias = "swish")]
    Silu,
    Gelu,
    #[serde(rename = "gelu_pytorch_tanh", alias = "gelu_new", alias = "gelu_fast")]
    GeluTanh,
    Relu,
}

impl<'de> Deserialize<'de> for Activation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ActivationName::deserialize(deserializer)
    }
}

/// The quotient of two settings, each given by name and value, that must have no remainder.
pub(super) fn divide_settings(
    file: &ConfigFile,
    (dividend_name, dividend): (&str, usize),
    (divisor_name, divisor): (&str, usize),
) -> Result<usize> {
    match dividend.is_multiple_of(divisor) {
        true => Ok(dividend / divisor),
        false => Err(file.refuse_file(format!(
            "{dividend_name} {dividend} is not a multiple of {divisor_name} {divisor}"
        ))),
    }
}

/// Multi-head attention whose heads partition `hidden_size`.
pub(super) fn partition_heads(
    file: &ConfigFile,
    hidden_size: Size,
    head_count: Count,
) -> Result<Heads> {
    let (dividend, divisor) =
        (("hidden_size", hidden_size.0), ("num_attention_heads", head_count.0));
    Ok(Heads::new(head_count.0, head_count.0, divide_settings(file, dividend, divisor)?))
}

//! Parsing a [`Site`]. This is separate from `site`, because [`Error`] depends on that module.

use std::str::FromStr;

use crate::{Error, Result, Site};

impl FromStr for Site {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (kind, index) = name.split_once('.').unwrap_or(("block", name));
        match (kind, index.trim().parse()) {
            _ if name == "embeddings" => Ok(Self::Embeddings),
            ("block", Ok(block)) => Ok(Self::Block(block)),
            ("attention", Ok(block)) => Ok(Self::Attention(block)),
            ("mlp", Ok(block)) => Ok(Self::Mlp(block)),
            _ => Err(Error::UnknownName {
                what: "site",
                found: name.into(),
                expected: "a block index, embeddings, attention.N or mlp.N",
            }),
        }
    }
}

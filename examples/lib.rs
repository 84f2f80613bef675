//! The library behind the `conceptology` command and the paper's sections.
//!
//! | module | job | may import |
//! |---|---|---|
//! | [`pipeline`] | runs experiments: a typed config in, a typed result out | the six crates |
//! | [`report`] | renders results as JSON and HTML | `pipeline` |
//! | [`cli`] | parses flags, shows progress and writes files | `report`, `pipeline` |
//!
//! A program that needs one layer depends on that crate alone: `conceptology-geometry`, `-nulls`,
//! `-residual`, `-sae`, `-steering` or `-store`.

pub mod cli;
pub mod pipeline;
pub mod report;

/// The manual's Rust code is compiled with the doctests.
#[cfg(doctest)]
#[doc = concat!(include_str!("../README.md"), include_str!("../docs/statistics.md"))]
struct Manual;

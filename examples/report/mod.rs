//! Renders the pipeline's typed results as figures, tables, plots and sentences.

pub mod comparison;
mod document;
pub mod extraction;
mod findings;
mod format;
pub mod generation;
mod page;
pub mod paper;
pub mod plot;
pub mod sae_match;
pub mod transfer;

pub use document::{Report, Section};
pub use findings::Findings;
pub use format::{format_null, format_number, get_protocol_suffixes};
pub use page::render_page;

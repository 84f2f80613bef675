//! Training a small decoder from random weights, with burn's autodiff and optimiser.

mod architecture;
mod export;
mod fit;
mod vocabulary;

pub use fit::{Trained, Training};

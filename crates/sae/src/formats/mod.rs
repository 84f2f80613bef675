//! Reading the formats in which SAEs are published, and writing SAELens's.

mod config;
mod gemma_scope;
mod loading;
mod locate;
mod qwen_scope;
mod saelens;
mod save;
mod sparsify;
mod tensors;

use config::Config;
pub use loading::Loading;
use tensors::Tensors;

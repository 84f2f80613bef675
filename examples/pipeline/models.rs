//! The hub ids of the default models, and short names for tables.

#![allow(missing_docs, reason = "each constant is its hub id")]

use std::path::Path;

use conceptology_residual::Model;

pub const SMOL_135M: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
pub const SMOL_135M_BASE: &str = "HuggingFaceTB/SmolLM2-135M";
pub const SMOL_360M: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
pub const SMOL_1_7B: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
pub const GPT2: &str = "openai-community/gpt2";
pub const PYTHIA: &str = "EleutherAI/pythia-160m";
pub const EMBEDDER: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
pub const XLM_R: &str = "FacebookAI/xlm-roberta-base";
pub const BERT: &str = "google-bert/bert-base-multilingual-cased";
pub const PAPER_LLAMA: &str = "meta-llama/Llama-3.2-3B-Instruct";
pub const PAPER_QWEN: &str = "Qwen/Qwen2.5-3B-Instruct";

/// The last component of the model's hub id or path.
pub fn get_short_name(model: &Model) -> String {
    Path::new(model.name()).file_name().unwrap_or_default().to_string_lossy().into()
}

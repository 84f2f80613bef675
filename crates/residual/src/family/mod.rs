//! Each family maps its `config.json` and tensor names onto the shared parts in `network`.

mod bert;
mod decoder;
mod gemma;
mod gpt2;
mod llama;
mod module;
mod multimodal;
mod neox;
mod qwen;
mod registry;
mod remote_code;
mod rope;
mod settings;

pub(crate) use multimodal::{has_tied_embeddings, override_text_config};
pub(crate) use registry::build_network;

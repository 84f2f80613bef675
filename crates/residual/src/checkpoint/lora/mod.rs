//! LoRA and DoRA adapters as PEFT saves them, merged onto their base model's tensors.

mod adapter;
mod merge;
mod pattern;
mod settings;
mod tensors;

pub(crate) use adapter::Adapter;

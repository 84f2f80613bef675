//! Memory-mapped safetensors. Opening reads only the headers; a tensor is read when it is used.
//!
//! The store crate's `TensorFile` does not fit here: it copies whole tensors and widens bf16, and a
//! model reads single embedding rows, keeps bf16 narrow and releases the pages that it has read.

mod collection;
mod mapped;
mod names;
mod tensor;
mod update;

pub(crate) use collection::Weights;
pub(super) use names::{EMBEDDINGS, HEAD, canonicalize_name};
pub(crate) use tensor::StoredTensor;
pub(super) use update::{Magnitude, OutputAxis, Update};

//! The reader of tensor files: a module for each format, and one decoder for all of them.

mod decode;
mod file;
mod limits;
mod npy;
mod npz;
#[cfg(feature = "pytorch")]
mod pytorch;
mod safetensors_file;

pub use decode::FloatTensor;
pub use file::TensorFile;
pub(crate) use npy::read_npy_array;
pub use npy::{read_npy, write_npy};
pub(crate) use npz::NpzFile;
pub(crate) use safetensors_file::SafetensorsFile;

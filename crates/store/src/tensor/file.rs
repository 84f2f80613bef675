//! One interface to the named tensors of a file in any supported format.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use faer::Mat;

use super::decode::{FloatTensor, RawTensor};
use super::npy::{ARRAY_NAME, read_npy_array};
use super::npz::NpzFile;
#[cfg(feature = "pytorch")]
use super::pytorch::PytorchFile;
use super::safetensors_file::SafetensorsFile;
use crate::text::get_extension;
use crate::{Error, Result};

/// Weights and activations hardly compress, so a file that declares more than this multiple of its
/// own size is damaged or hostile.
const MAX_EXPANSION: u64 = 16;

/// The named tensors of a safetensors, `.npy`, `.npz` or PyTorch file. Nothing in a file is ever
/// executed, and every declared size is checked against the file's size before allocation.
///
/// ```
/// use conceptology_store::{TensorFile, faer::mat};
///
/// let mut file = TensorFile::open("tests/fixtures/compressed.npz".as_ref())?;
/// let name = file.list_names().remove(0);
/// assert_eq!(file.read_matrix(&name)?, mat![[1.5, -2.0, 0.25], [4.0, 0.0, 96.0]]);
/// assert_eq!(file.read_float_tensors()?[&name].shape, [2, 3]);
/// # Ok::<(), conceptology_store::Error>(())
/// ```
pub struct TensorFile<'a> {
    path: &'a Path,
    reader: Reader<'a>,
}

enum Reader<'a> {
    Safetensors(SafetensorsFile<'a>),
    Npy,
    Npz(NpzFile<'a>),
    #[cfg(feature = "pytorch")]
    Pytorch(PytorchFile<'a>),
}

impl<'a> TensorFile<'a> {
    /// The extension selects the format: `.npy`, `.npz`, `.pt` or `.pth` (with the `pytorch`
    /// feature), and otherwise safetensors.
    ///
    /// # Errors
    /// If the file is missing or damaged, or its tensors take over 16 times its size.
    pub fn open(path: &'a Path) -> Result<Self> {
        let reader = match get_extension(path).as_str() {
            "npy" => Reader::Npy,
            "npz" => Reader::Npz(NpzFile::open(path, MAX_EXPANSION)?),
            #[cfg(feature = "pytorch")]
            "pt" | "pth" => Reader::Pytorch(PytorchFile::open(path, MAX_EXPANSION)?),
            #[cfg(not(feature = "pytorch"))]
            "pt" | "pth" => {
                let reason = "a PyTorch file needs the `pytorch` feature of conceptology-store";
                return Err(Error::content(path, None, reason));
            }
            _ => Reader::Safetensors(SafetensorsFile::open(path)?),
        };
        Ok(Self { path, reader })
    }

    /// The tensors' names, in alphabetical order. The tensor of an `.npy` file is named `array`,
    /// and that of a PyTorch file with no dictionary is named `tensor`.
    pub fn list_names(&self) -> Vec<String> {
        match &self.reader {
            Reader::Safetensors(file) => file.list_names(),
            Reader::Npy => vec![ARRAY_NAME.into()],
            Reader::Npz(file) => file.list_names(),
            #[cfg(feature = "pytorch")]
            Reader::Pytorch(file) => file.list_names(),
        }
    }

    /// Reads the tensor `name`, which holds floats, integers or booleans. A vector becomes one row.
    ///
    /// # Errors
    /// If the tensor is absent or damaged, or has another type or shape.
    pub fn read_matrix(&mut self, name: &str) -> Result<Mat<f64>> {
        let available = self.list_names();
        let selected = Vec::from_iter(available.iter().find(|known| *known == name).cloned());
        let matrix = self.decode_tensors(&selected, |tensor| tensor.to_matrix())?.remove(name);
        matrix.ok_or_else(|| {
            Error::content(self.path, None, Error::MissingMatrix { name: name.into(), available })
        })
    }

    /// Reads every tensor as f32, by name.
    ///
    /// # Errors
    /// If a tensor is damaged, or does not hold floats.
    pub fn read_float_tensors(&mut self) -> Result<BTreeMap<String, FloatTensor>> {
        self.decode_tensors(&self.list_names(), |tensor| tensor.to_float_tensor())
    }

    /// `names` is a sorted subset of [`TensorFile::list_names`].
    fn decode_tensors<T>(
        &mut self,
        names: &[String],
        decode: fn(&RawTensor<'_>) -> Result<T>,
    ) -> Result<BTreeMap<String, T>> {
        let mut decoded = BTreeMap::new();
        let mut visit = |tensor: RawTensor<'_>| -> Result<()> {
            decoded.insert(tensor.name.to_owned(), decode(&tensor)?);
            Ok(())
        };
        match &mut self.reader {
            Reader::Safetensors(file) => {
                names.iter().try_for_each(|name| visit(file.read_tensor(name)?))
            }
            Reader::Npy => {
                names.iter().try_for_each(|_| visit(read_npy_array(self.path)?.as_tensor()?))
            }
            Reader::Npz(file) => {
                names.iter().try_for_each(|name| visit(file.read_array(name)?.as_tensor()?))
            }
            #[cfg(feature = "pytorch")]
            Reader::Pytorch(file) => file.visit_tensors(names, visit),
        }?;
        Ok(decoded)
    }
}

impl fmt::Debug for TensorFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorFile").field("path", &self.path).finish_non_exhaustive()
    }
}

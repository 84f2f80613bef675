//! Named f32 tensors from a safetensors, npz or PyTorch file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use conceptology_store::{self as store, FloatTensor, TensorFile};
use faer::MatRef;

use crate::rows::Rows;
use crate::{Error, Result, check};

/// Tensors are taken out as they are used, so that none can be ignored.
pub(super) struct Tensors {
    pub path: PathBuf,
    names: Vec<String>,
    unused: BTreeMap<String, FloatTensor>,
}

impl Tensors {
    pub fn read(path: &Path) -> Result<Self> {
        let tensors = TensorFile::open(path).and_then(|mut file| file.read_float_tensors());
        let unused = tensors.map_err(|error| match error {
            store::Error::Read { path, cause } => Error::Read { path, cause },
            store::Error::Malformed { path, reason } => Error::Malformed { path, reason },
            other => other.into(),
        })?;
        Ok(Self { path: path.into(), names: unused.keys().cloned().collect(), unused })
    }

    pub fn has(&self, name: &str) -> bool {
        self.unused.contains_key(name)
    }

    /// The length of a vector, for formats in which only the tensors give the sizes.
    pub fn length(&self, name: &str) -> Result<usize> {
        Ok(self.unused.get(name).ok_or_else(|| self.missing(name))?.values.len())
    }

    pub fn vector(&mut self, name: &str, length: usize) -> Result<Vec<f32>> {
        self.take(name, &[length])
    }

    /// A matrix stored as `[features, width]`.
    pub fn rows(&mut self, name: &str, features: usize, width: usize) -> Result<Rows> {
        let values = self.take(name, &[features, width])?;
        check::dictionary_size(features, width)?;
        Ok(Rows { values, width })
    }

    /// A matrix stored as `[width, features]`.
    pub fn columns(&mut self, name: &str, features: usize, width: usize) -> Result<Rows> {
        let values = self.take(name, &[width, features])?;
        check::dictionary_size(features, width)?;
        Ok(Rows::from_matrix(MatRef::from_column_major_slice(&values, features, width)))
    }

    /// Old files hold a `scaling_factor` for each feature, which does nothing if it is all ones.
    pub fn drop_unit_scaling(&mut self) {
        self.unused.retain(|name, tensor| {
            !(name.ends_with("scaling_factor") && tensor.values.iter().all(|&x| x == 1.0))
        });
    }

    /// Refuses a tensor that is left over: whatever it did would be missing from the result.
    pub fn finish(self) -> Result<()> {
        let left = self.unused.into_keys().next();
        left.map_or(Ok(()), |name| Err(Error::UnusedTensor { path: self.path, name }))
    }

    fn take(&mut self, name: &str, expected: &[usize]) -> Result<Vec<f32>> {
        let FloatTensor { shape, values } =
            self.unused.remove(name).ok_or_else(|| self.missing(name))?;
        let path = self.path.clone();
        if shape != expected {
            let (name, expected) = (name.into(), expected.into());
            return Err(Error::TensorShape { path, name, found: shape, expected });
        }
        // An infinite threshold is one way to switch a feature off.
        let usable = |x: f32| check::is_usable(x.into()) || (name == "threshold" && !x.is_nan());
        match values.iter().find(|&&value| !usable(value)) {
            Some(value) => Err(Error::Malformed { path, reason: format!("{name} holds {value}") }),
            None => Ok(values),
        }
    }

    fn missing(&self, name: &str) -> Error {
        let (path, available) = (self.path.clone(), self.names.clone());
        Error::MissingTensor { path, name: name.into(), available }
    }
}

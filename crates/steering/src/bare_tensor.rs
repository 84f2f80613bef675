//! One tensor with no provenance, as `torch.save`, `numpy.save` or `save_file` writes it.

use std::path::Path;

use conceptology_store::{Bundle, TensorFile};
use faer::Mat;

use crate::{Error, Result};

/// A vector that is a view is saved with its whole storage; a larger file is a model.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The file's only tensor, or `None` if the file is a bundle that records its kind.
pub(crate) fn read_bare_tensor(path: &Path) -> Result<Option<Mat<f64>>> {
    match Bundle::kind_of(path) {
        Ok(kind) if !kind.is_empty() => return Ok(None),
        Err(error @ conceptology_store::Error::NewerFormat { .. }) => return Err(error.into()),
        _ => {}
    }
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err(Error::file(path, "the file is over 256 MiB, so it is not a steering vector"));
    }
    let mut file = TensorFile::open(path)?;
    match &file.list_names()[..] {
        [name] => Ok(Some(file.read_matrix(name)?)),
        names => {
            let (count, first_names) = (names.len(), &names[..names.len().min(4)]);
            let reason = format!(
                "a vector is one tensor, but the file has {count}, starting with {first_names:?}"
            );
            Err(Error::file(path, reason))
        }
    }
}

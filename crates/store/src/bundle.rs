use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use faer::{Mat, MatRef};

use safetensors::{Dtype, View};
use serde::{Deserialize, Serialize};

use crate::tensor::SafetensorsFile;
use crate::{Error, Provenance, Result, write_atomically};

const FORMAT_VERSION: u32 = 1;
/// Safetensors metadata is a hash map, so a single key is what makes the bytes reproducible.
const HEADER_KEY: &str = "conceptology";
/// The values hashed in one call. BLAKE3 uses SIMD only on inputs of many kilobytes.
const HASH_BUFFER_LENGTH: usize = 1 << 15;

/// The number type in a saved file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// 32-bit floats: exact for a model's activations.
    F32,
    /// 64-bit floats: exact for everything.
    F64,
}

/// Named matrices and their provenance: the contents of one safetensors file.
///
/// See the [crate documentation](crate) for an example.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bundle {
    /// What the file holds, such as `"translator"`. Empty for files made by other tools.
    pub kind: String,
    /// Where the matrices came from.
    pub provenance: Provenance,
    /// One label for each row, shared by all the matrices; or none.
    pub labels: Vec<String>,
    matrices: BTreeMap<String, Mat<f64>>,
    has_checksum: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Header {
    format: u32,
    kind: String,
    provenance: Provenance,
    labels: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<String>,
}

impl Header {
    fn read(file: &SafetensorsFile<'_>, path: &Path) -> Result<Self> {
        let header = file.get_metadata(HEADER_KEY).map(serde_json::from_str).transpose();
        let header: Self = header.map_err(|e| Error::malformed(path, e))?.unwrap_or_default();
        if header.format > FORMAT_VERSION {
            return Err(Error::NewerFormat {
                path: path.into(),
                found: header.format,
                supported: FORMAT_VERSION,
            });
        }
        Ok(header)
    }
}

impl Bundle {
    /// An empty bundle of the given kind.
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }

    /// Adds a matrix, or replaces the one of that name.
    pub fn insert(&mut self, name: impl Into<String>, matrix: Mat<f64>) {
        self.matrices.insert(name.into(), matrix);
    }

    /// The names of the matrices, in alphabetical order.
    pub fn names(&self) -> Vec<String> {
        self.matrices.keys().cloned().collect()
    }

    /// Removes and returns a matrix.
    ///
    /// # Errors
    /// [`Error::MissingMatrix`], which lists the names that there are.
    pub fn take(&mut self, name: &str) -> Result<Mat<f64>> {
        self.matrices
            .remove(name)
            .ok_or_else(|| Error::MissingMatrix { name: name.into(), available: self.names() })
    }

    /// Makes [`Bundle::save`] write a checksum of the kind, provenance, labels and matrices, which
    /// [`Bundle::load`] verifies. It is off by default, so that other tools may edit a file.
    pub fn enable_checksum(&mut self) {
        self.has_checksum = true;
    }

    /// Whether the checksum was enabled, or the bundle was loaded from a file that has one.
    pub fn has_checksum(&self) -> bool {
        self.has_checksum
    }

    /// Writes the bundle atomically. Equal bundles give equal bytes.
    ///
    /// # Errors
    /// If the labels do not match the rows, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>, precision: Precision) -> Result<()> {
        let path = path.as_ref();
        write_atomically(path, &self.serialize(path, precision)?)
    }

    /// The file's bytes. `path` is for error messages.
    pub(crate) fn serialize(&self, path: &Path, precision: Precision) -> Result<Vec<u8>> {
        self.check_labels()?;
        let header = Header {
            format: FORMAT_VERSION,
            kind: self.kind.clone(),
            provenance: self.provenance.clone(),
            labels: self.labels.clone(),
            checksum: self.has_checksum.then(|| self.compute_checksum(FORMAT_VERSION, precision)),
        };
        let header = serde_json::to_string(&header).expect("a header is strings and numbers");
        let tensors = self.matrices.iter().map(|(name, matrix)| {
            let shape = [matrix.nrows(), matrix.ncols()];
            (name, RowMajor { matrix: matrix.as_ref(), shape, precision })
        });
        let metadata = HashMap::from([(HEADER_KEY.to_owned(), header)]);
        safetensors::serialize(tensors, Some(metadata))
            .map_err(|e| Error::Write { path: path.into(), cause: std::io::Error::other(e) })
    }

    /// A hash of the bundle as it loads from a file of the given `format` and `precision`.
    fn compute_checksum(&self, format: u32, precision: Precision) -> String {
        let shapes: Vec<_> =
            self.matrices.iter().map(|(name, matrix)| (name, matrix.shape())).collect();
        let header = (format, &self.kind, &self.provenance, &self.labels, shapes);
        let mut hasher = blake3::Hasher::new();
        hasher.update(&serde_json::to_vec(&header).expect("a header is strings and numbers"));
        let mut buffer = Vec::new();
        for matrix in self.matrices.values() {
            for column in 0..matrix.ncols() {
                buffer.extend(matrix.col_as_slice(column).iter().map(|&value| match precision {
                    Precision::F32 => f64::from(value as f32).to_le_bytes(),
                    Precision::F64 => value.to_le_bytes(),
                }));
                if buffer.len() >= HASH_BUFFER_LENGTH {
                    hasher.update(buffer.as_flattened());
                    buffer.clear();
                }
            }
        }
        hasher.update(buffer.as_flattened()).finalize().to_string()
    }

    /// Reads any safetensors file of matrices and vectors in f16, bf16, f32 or f64.
    ///
    /// # Errors
    /// If the file is missing, damaged, fails its checksum, holds other tensors, or comes from a
    /// later release.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_matching(path.as_ref(), None)
    }

    /// Like [`Bundle::load`], but returns only the matrix `name`, whatever else the file holds.
    pub fn load_only(path: impl AsRef<Path>, name: &str) -> Result<Self> {
        let bundle = Self::load_matching(path.as_ref(), Some(name))?;
        if bundle.matrices.is_empty() {
            let available = Self::names_in(path)?;
            return Err(Error::MissingMatrix { name: name.into(), available });
        }
        Ok(bundle)
    }

    /// The names of the tensors in a file, in alphabetical order, from its header alone.
    pub fn names_in(path: impl AsRef<Path>) -> Result<Vec<String>> {
        Ok(SafetensorsFile::open(path.as_ref())?.list_names())
    }

    /// The kind of a file, from its header alone. It is empty for another tool's.
    pub fn kind_of(path: impl AsRef<Path>) -> Result<String> {
        Ok(Self::load_header(path)?.kind)
    }

    /// The kind, provenance and labels of a file, with no matrices.
    pub fn load_header(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let Header { kind, provenance, labels, .. } =
            Header::read(&SafetensorsFile::open(path)?, path)?;
        Ok(Self { kind, provenance, labels, ..Self::default() })
    }

    /// Loads the matrix `only_name`, or every matrix if that is `None`.
    fn load_matching(path: &Path, only_name: Option<&str>) -> Result<Self> {
        let file = SafetensorsFile::open(path)?;
        let Header { format, kind, provenance, labels, checksum } = Header::read(&file, path)?;
        let has_checksum = checksum.is_some();
        let is_requested = |name: &str| only_name.is_none_or(|only_name| name == only_name);
        // The checksum covers every matrix.
        let names = file.list_names().into_iter().filter(|name| has_checksum || is_requested(name));
        let matrices = names
            .map(|name| Ok((name.clone(), file.read_matrix(&name)?)))
            .collect::<Result<_>>()?;
        let mut bundle = Self { kind, provenance, labels, matrices, has_checksum };
        if checksum
            .is_some_and(|expected| bundle.compute_checksum(format, Precision::F64) != expected)
        {
            return Err(Error::malformed(path, "the contents do not match the checksum"));
        }
        bundle.matrices.retain(|name, _| is_requested(name));
        bundle.check_labels().map_err(|e| Error::malformed(path, e))?;
        Ok(bundle)
    }

    /// Like [`Bundle::load`], but a file of another kind is an error.
    pub fn load_kind(path: impl AsRef<Path>, kind: &str) -> Result<Self> {
        let bundle = Self::load(&path)?;
        if bundle.kind != kind {
            let path = path.as_ref().into();
            return Err(Error::WrongKind { path, expected: kind.into(), found: bundle.kind });
        }
        Ok(bundle)
    }

    fn check_labels(&self) -> Result<()> {
        let labels = self.labels.len();
        match self.matrices.iter().find(|(_, matrix)| labels > 0 && matrix.nrows() != labels) {
            Some((name, matrix)) => {
                Err(Error::LabelCount { name: name.clone(), labels, rows: matrix.nrows() })
            }
            None => Ok(()),
        }
    }
}

/// A matrix as a safetensors view. Each is converted only when it is written.
struct RowMajor<'a> {
    matrix: MatRef<'a, f64>,
    shape: [usize; 2],
    precision: Precision,
}

impl View for RowMajor<'_> {
    fn dtype(&self) -> Dtype {
        match self.precision {
            Precision::F32 => Dtype::F32,
            Precision::F64 => Dtype::F64,
        }
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let mut bytes = Vec::with_capacity(self.data_len());
        for &value in self.matrix.row_iter().flat_map(|row| row.iter()) {
            match self.precision {
                Precision::F32 => bytes.extend((value as f32).to_le_bytes()),
                Precision::F64 => bytes.extend(value.to_le_bytes()),
            }
        }
        bytes.into()
    }

    fn data_len(&self) -> usize {
        self.shape[0] * self.shape[1] * self.dtype().bitsize() / 8
    }
}

//! A vector for each of several blocks.

use std::collections::BTreeMap;
use std::ops::{Add, Mul};
use std::path::Path;

use conceptology_store::{Bundle, Precision};

use crate::error::check_width;
use crate::{Error, Result, Rule, SteeringVector, gguf};

const KIND: &str = "control vector";

/// Steering vectors of one width, at least one, by block.
///
/// ```
/// use conceptology_steering::{ControlVector, Rule, SteeringVector, faer::row};
///
/// let vectors = [1, 2].map(|block| SteeringVector::new(row![1.0, 0.5]).unwrap().at_block(block));
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("happy.gguf");
/// (&ControlVector::new(vectors)? * 4.0)?.write_gguf(&path, "llama")?;
///
/// let imported = ControlVector::load(&path)?;
/// assert_eq!(imported.get(2).unwrap().direction(), row![4.0, 2.0]);
/// assert_eq!(imported.rule(), Rule::Add);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct ControlVector {
    blocks: BTreeMap<usize, SteeringVector>,
}

impl ControlVector {
    /// From vectors that each record their block. Those of one block are summed.
    ///
    /// # Errors
    /// If there are none, one records no block, or their widths differ.
    pub fn new(vectors: impl IntoIterator<Item = SteeringVector>) -> Result<Self> {
        let mut blocks = BTreeMap::<usize, SteeringVector>::new();
        for vector in vectors {
            blocks.values().take(1).try_for_each(|first| {
                check_width("one block's vector", first.width(), vector.width())
            })?;
            let block = vector.block().ok_or(Error::NoBlock)?;
            let sum = blocks.get(&block).map_or(Ok(vector.clone()), |earlier| earlier + &vector)?;
            blocks.insert(block, sum);
        }
        if blocks.is_empty() { Err(Error::ZeroVector) } else { Ok(Self { blocks }) }
    }

    /// Each block and its vector, in order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &SteeringVector)> {
        self.blocks.iter().map(|(&block, vector)| (block, vector))
    }

    /// The vector of one block.
    pub fn get(&self, block: usize) -> Option<&SteeringVector> {
        self.blocks.get(&block)
    }

    /// The rule that its maker meant: for one from GGUF, [`Rule::Add`] unless its `glp.mode` is
    /// `project`, which is [`Rule::Ablate`]; and otherwise the default.
    pub fn rule(&self) -> Rule {
        self.iter()
            .find_map(|(_, vector)| vector.provenance().get_fields().rule?.parse().ok())
            .unwrap_or_default()
    }

    /// The cosine to `other` at each block that both have.
    ///
    /// # Errors
    /// If the widths differ.
    pub fn cosines(&self, other: &Self) -> Result<Vec<(usize, f64)>> {
        self.iter()
            .filter_map(|(block, own)| {
                Some(own.cosine(other.get(block)?).map(|cosine| (block, cosine)))
            })
            .collect()
    }

    /// Writes a safetensors file with a one-row matrix `direction.N` for each block, atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.to_bundle(KIND).save(path, Precision::F64)?)
    }

    pub(crate) fn to_bundle(&self, kind: &str) -> Bundle {
        let mut bundle = Bundle::new(kind);
        for (block, vector) in self.iter() {
            bundle.provenance =
                bundle.provenance.with_nested(&block.to_string(), &vector.to_record());
            bundle.insert(format!("direction.{block}"), vector.direction().as_mat().to_owned());
        }
        bundle
    }

    /// Reads a file from [`ControlVector::save`] or [`SteeringVector::save`], or a `.gguf` control
    /// vector from llama.cpp, repeng or EasySteer. `direction.N` steers the output of block `N`.
    ///
    /// # Errors
    /// If the file is missing or damaged, holds something else, or records no block.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with_default_block(path, None)
    }

    /// Like [`ControlVector::load`]. A vector that records no block, such as a bare tensor that
    /// [`SteeringVector::load`] reads, is given `default_block`.
    pub fn load_with_default_block(
        path: impl AsRef<Path>,
        default_block: Option<usize>,
    ) -> Result<Self> {
        let path = path.as_ref();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf")) {
            return Self::new(gguf::read_vectors(path)?);
        }
        if !Bundle::kind_of(path).is_ok_and(|kind| kind == KIND) {
            let vector = SteeringVector::load(path)?;
            let block = vector.block().or(default_block).ok_or(Error::NoBlock)?;
            return Self::new([vector.at_block(block)]);
        }
        Self::from_bundle(path, Bundle::load(path)?)
    }

    /// The inverse of `to_bundle`. `path` is for error messages.
    pub(crate) fn from_bundle(path: &Path, mut bundle: Bundle) -> Result<Self> {
        let mut vectors = Vec::new();
        for name in bundle.names() {
            let record = bundle.provenance.nested(name.trim_start_matches("direction."));
            vectors.push(SteeringVector::from_record(path, bundle.take(&name)?, &record)?);
        }
        Self::new(vectors)
    }

    /// Writes a control vector for llama.cpp and repeng, atomically. `model_hint` is the model's
    /// family, such as `llama`.
    ///
    /// They add each vector as it is, and cannot follow the paper's rule. To imitate a strength `α`,
    /// first scale each vector to `α` times the usual norm of a token at its block.
    ///
    /// # Errors
    /// If there is a vector for block 0, which llama.cpp refuses; if the vectors are meant to be
    /// ablated, as llama.cpp would add them; or if the file cannot be written.
    pub fn write_gguf(&self, path: impl AsRef<Path>, model_hint: &str) -> Result<()> {
        let bytes = self.encode_gguf(model_hint)?;
        Ok(conceptology_store::write_atomically(path, &bytes)?)
    }

    /// The bytes that [`ControlVector::write_gguf`] writes, with its errors.
    pub fn encode_gguf(&self, model_hint: &str) -> Result<Vec<u8>> {
        if self.get(0).is_some() {
            return Err(Error::NotExportable { what: "steer block 0".into() });
        }
        if self.rule() == Rule::Ablate {
            return Err(Error::NotExportable { what: "ablate a direction".into() });
        }
        Ok(gguf::encode_vectors(&self.blocks, model_hint))
    }
}

impl Add for &ControlVector {
    type Output = Result<ControlVector>;

    fn add(self, other: Self) -> Self::Output {
        ControlVector::new(self.blocks.values().chain(other.blocks.values()).cloned())
    }
}

impl Mul<f64> for &ControlVector {
    type Output = Result<ControlVector>;

    fn mul(self, factor: f64) -> Self::Output {
        ControlVector::new(
            self.blocks.values().map(|vector| vector * factor).collect::<Result<Vec<_>>>()?,
        )
    }
}

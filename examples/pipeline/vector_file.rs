//! A file of steering vectors, and the checks that they are compatible with a model.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use conceptology_residual::Run;
use conceptology_steering::{ControlVector, Error, SteeringVector};
use conceptology_store::ProvenanceFields;

/// The vectors of one file.
#[derive(Debug)]
pub struct VectorFile<'a> {
    /// The file.
    pub path: &'a Path,
    /// The vectors, by block.
    pub vectors: ControlVector,
}

/// A vector that is compatible with a model.
#[derive(Debug)]
pub struct CheckedVector {
    /// The vector, at the requested block.
    pub vector: SteeringVector,
    /// Whether the provenance check could not identify the model, as the file records none.
    pub is_width_only: bool,
}

impl<'a> VectorFile<'a> {
    /// Loads the file. A bare tensor needs `block`, and the error for its absence names `block_flag`.
    pub fn load(path: &'a Path, block: Option<usize>, block_flag: &str) -> Result<Self> {
        match ControlVector::load_with_default_block(path, block) {
            Err(Error::NoBlock) => bail!("{} records no block; pass {block_flag}", path.display()),
            vectors => Ok(Self { path, vectors: vectors? }),
        }
    }

    /// Returns the vector for `block`, or else the file's only vector, after checking its width and
    /// provenance against `run` at `block`.
    pub fn get_checked(
        &self,
        block: usize,
        run: &Run<'_>,
        ignore_provenance: bool,
    ) -> Result<CheckedVector> {
        let (path, model) = (self.path.display(), run.model());
        let vector = match (self.vectors.get(block), &Vec::from_iter(self.vectors.iter())[..]) {
            (Some(vector), _) | (None, &[(_, vector)]) => vector,
            _ => bail!("{path} has no vector for block {block}"),
        };
        ensure!(
            vector.width() == model.width(),
            "the vector in {path} has width {}, but {} has width {}",
            vector.width(),
            model.name(),
            model.width()
        );
        model.check_block(block)?;
        if !ignore_provenance {
            self.check_provenance(vector, block, run)
                .with_context(|| format!("{path} is refused without --ignore-provenance"))?;
        }
        let is_width_only = !ignore_provenance && !self.identifies_model(vector);
        Ok(CheckedVector { vector: vector.clone().at_block(block), is_width_only })
    }

    fn check_provenance(&self, vector: &SteeringVector, block: usize, run: &Run<'_>) -> Result<()> {
        let in_use = run.provenance().with_block(block);
        if self.identifies_model(vector) {
            vector.block_in(&in_use)?;
        } else {
            let in_use = ProvenanceFields { pooling: None, ..in_use.get_fields() };
            vector.provenance().get_fields().check_conflicts(&in_use)?;
        }
        Ok(())
    }

    /// A GGUF file must have a model hint, but a bare tensor has no metadata.
    fn identifies_model(&self, vector: &SteeringVector) -> bool {
        let recorded = vector.provenance().get_fields();
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
            || recorded.has_model()
            || recorded.model_hint.is_some()
    }
}

//! A PyTorch module of a checkpoint: the tensors whose names share a prefix.

use std::fmt::Display;

use crate::Result;
use crate::checkpoint::{StoredTensor, Weights};
use crate::network::{Head, Linear, Norm};

#[derive(Clone)]
pub(super) struct Module<'a> {
    weights: &'a Weights,
    prefix: String,
}

impl<'a> Module<'a> {
    /// The root module.
    pub fn new(weights: &'a Weights) -> Self {
        Self { weights, prefix: String::new() }
    }

    pub fn get_submodule(&self, name: impl Display) -> Self {
        Self { weights: self.weights, prefix: format!("{}{name}.", self.prefix) }
    }

    /// The first of `submodules` that has the tensor `marker`, or this module if the checkpoint
    /// was saved without its head.
    pub fn find_backbone(&self, submodules: &[&str], marker: &str) -> Self {
        let candidates = submodules.iter().map(|name| self.get_submodule(name));
        let backbone = candidates.chain([self.clone()]).find(|module| module.has_tensor(marker));
        backbone.unwrap_or_else(|| self.get_submodule(submodules[0]))
    }

    pub fn has_tensor(&self, name: &str) -> bool {
        self.weights.has_tensor(&format!("{}{name}", self.prefix))
    }

    pub fn get_tensor(&self, name: &str, shape: &[usize]) -> Result<StoredTensor> {
        self.weights.get_tensor(&format!("{}{name}", self.prefix), shape)
    }

    /// PyTorch's `Linear`.
    pub fn build_linear(
        &self,
        name: &str,
        input_width: usize,
        output_width: usize,
        has_bias: bool,
    ) -> Result<Linear> {
        let module = self.get_submodule(name);
        let weight = module.get_tensor("weight", &[output_width, input_width])?;
        let bias = has_bias.then(|| module.get_tensor("bias", &[output_width])).transpose()?;
        Ok(Linear::new(weight, bias))
    }

    /// Fuses `projections`, given by name and output width, that read the same input.
    pub fn build_fused_linear(
        &self,
        projections: &[(&str, usize)],
        input_width: usize,
        has_bias: bool,
    ) -> Result<Linear> {
        let build_projection = |&(name, output_width): &(&str, usize)| {
            self.build_linear(name, input_width, output_width, has_bias)
        };
        Ok(Linear::fuse(projections.iter().map(build_projection).collect::<Result<Vec<_>>>()?))
    }

    pub fn build_layer_norm(&self, name: &str, width: usize, epsilon: f32) -> Result<Norm> {
        let module = self.get_submodule(name);
        // The first BERT checkpoints have the older names.
        let [scale, shift] =
            if module.has_tensor("gamma") { ["gamma", "beta"] } else { ["weight", "bias"] };
        let get_vector = |name| module.get_tensor(name, &[width]);
        Ok(Norm::layer(get_vector(scale)?, get_vector(shift)?, epsilon))
    }

    /// The output head, if the checkpoint has one, either stored or tied to `embeddings`.
    pub fn build_head(&self, embeddings: &StoredTensor, norm: Norm) -> Result<Option<Head>> {
        let names = ["lm_head.weight", "language_model.lm_head.weight", "embed_out.weight"];
        let Some(name) = names.into_iter().find(|name| self.has_tensor(name)) else {
            return Ok(None);
        };
        let projection = Linear::new(self.get_tensor(name, embeddings.get_shape())?, None);
        Ok(Some(Head { norm, projection, soft_cap: None }))
    }
}

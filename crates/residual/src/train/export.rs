//! Saves a trained model as a Llama checkpoint.

use std::path::Path;

use burn::tensor::Tensor;
use conceptology_store::write_atomically;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::architecture::{HEAD_WIDTH, NORM_EPSILON, ROPE_THETA, split_parameters};
use super::fit::Trained;
use super::vocabulary::{BOUNDARY_ID, build_tokenizer_json};
use crate::checkpoint::{MODEL_CONFIG_FILE, WEIGHT_FILE};
use crate::tensor::into_values;
use crate::{Error, Result};

/// For each parameter of a block, the modules whose weights it concatenates.
const BLOCK_MODULES: [&[&str]; 6] = [
    &["input_layernorm"],
    &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    &["self_attn.o_proj"],
    &["post_attention_layernorm"],
    &["mlp.gate_proj", "mlp.up_proj"],
    &["mlp.down_proj"],
];

impl Trained {
    /// Writes a checkpoint that [`Model::load`](crate::Model::load) and transformers can open.
    ///
    /// # Errors
    /// If a file cannot be written to `directory`.
    pub fn save(&self, directory: impl AsRef<Path>) -> Result<()> {
        let directory = directory.as_ref();
        let tensors = self.export_tensors();
        let views = tensors.iter().map(|(module, shape, values)| {
            let view = TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values));
            (format!("{module}.weight"), view.expect("the shape matches the values"))
        });
        let metadata = [("format".into(), "pt".into())].into();
        let weights = safetensors::serialize(views, Some(metadata))
            .map_err(|e| Error::bad_file(directory, e))?;
        let tokenizer = build_tokenizer_json(&self.words).to_string();
        let config = format!("{:#}\n", self.build_config_json());
        write_atomically(directory.join(WEIGHT_FILE), &weights)?;
        write_atomically(directory.join("tokenizer.json"), tokenizer.as_bytes())?;
        Ok(write_atomically(directory.join(MODEL_CONFIG_FILE), config.as_bytes())?)
    }

    /// Each module's name, with the shape and values of its weight in PyTorch's layout.
    fn export_tensors(&self) -> Vec<(String, Vec<usize>, Vec<f32>)> {
        let ([embeddings, final_norm, head], blocks) = split_parameters(&self.parameters);
        let mut weights = vec![
            ("model.embed_tokens".to_owned(), embeddings.clone().transpose()),
            ("model.norm".to_owned(), final_norm.clone()),
            ("lm_head".to_owned(), head.clone()),
        ];
        for (index, parameters) in blocks.iter().enumerate() {
            for (parameter, modules) in parameters.iter().zip(BLOCK_MODULES) {
                let names = modules.iter().map(|module| format!("model.layers.{index}.{module}"));
                weights.extend(names.zip(parameter.clone().chunk(modules.len(), 1)));
            }
        }
        let export_weight = |(name, weight): (String, Tensor<2>)| match weight.dims() {
            [1, width] => (name, vec![width], into_values(weight)),
            [input_width, output_width] => {
                (name, vec![output_width, input_width], into_values(weight.transpose()))
            }
        };
        weights.into_iter().map(export_weight).collect()
    }

    fn build_config_json(&self) -> Value {
        let architecture = self.architecture;
        json!({
            "model_type": "llama",
            "architectures": ["LlamaForCausalLM"],
            "vocab_size": self.words.len(),
            "hidden_size": architecture.width,
            "intermediate_size": architecture.get_intermediate_size(),
            "num_hidden_layers": architecture.depth,
            "num_attention_heads": architecture.width / HEAD_WIDTH,
            "max_position_embeddings": self.context_length,
            "rms_norm_eps": NORM_EPSILON,
            "rope_theta": ROPE_THETA,
            "bos_token_id": BOUNDARY_ID,
            "eos_token_id": BOUNDARY_ID,
        })
    }
}

//! Writing SAELens's format.

use std::path::Path;

use conceptology_store::write_atomically;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::locate::SAELENS_WEIGHTS;
use crate::autoencoder::Activation;
use crate::rows::Rows;
use crate::{Error, Result, Sae};

impl Sae {
    /// Writes `cfg.json` and `sae_weights.safetensors` into `directory`, each atomically. SAELens's
    /// `SAE.load_from_disk` opens them.
    ///
    /// ```
    /// use conceptology_sae::Sae;
    ///
    /// # let directory = tempfile::tempdir()?;
    /// let sae = Sae::load("tests/fixtures/SAE-Res-Qwen3-1.7B-Base-W32K-L0_3/layer14.sae.pt")?;
    /// sae.save(&directory)?;
    /// assert_eq!(Sae::load(&directory)?, sae);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the directory cannot be written, or this is a GroupMax SAE, which SAELens lacks.
    pub fn save(&self, directory: impl AsRef<Path>) -> Result<()> {
        let config = format!("{:#}\n", self.saelens_config()?);
        write_atomically(directory.as_ref().join(SAELENS_WEIGHTS), &self.saelens_weights())?;
        Ok(write_atomically(directory.as_ref().join("cfg.json"), config.as_bytes())?)
    }

    fn saelens_config(&self) -> Result<Value> {
        let architecture = match self.activation {
            Activation::Relu => "standard",
            Activation::JumpRelu { .. } => "jumprelu",
            Activation::Gated { .. } => "gated",
            Activation::TopK { .. } => "topk",
            Activation::GroupMax { .. } => {
                return Err(Error::NotApplicable {
                    reason: "SAELens has no GroupMax architecture",
                });
            }
        };
        let mut config = json!({
            "architecture": architecture,
            "d_in": self.width(),
            "d_sae": self.features(),
            "dtype": "float32",
            "device": "cpu",
            "apply_b_dec_to_input": self.subtracts_decoder_bias,
            "normalize_activations": self.normalisation.to_string(),
            "reshape_activations": "none",
            "metadata": {
                // Without a version, SAELens would read this as an old flat config.
                "sae_lens_version": "6.0.0",
                "model_name": self.origin.model,
                "hook_name": self.origin.hook,
                "training_tokens": self.origin.training_tokens,
            },
        });
        if let Activation::TopK { k } = self.activation {
            config["k"] = k.into();
        }
        if self.origin.hook.as_ref().is_some_and(|hook| hook.ends_with("hook_z")) {
            config["reshape_activations"] = "hook_z".into();
        }
        if self.centres_inputs {
            config["metadata"]["model_from_pretrained_kwargs"] =
                json!({"center_writing_weights": true});
        }
        Ok(config)
    }

    fn saelens_weights(&self) -> Vec<u8> {
        let (features, width) = (self.features(), self.width());
        let encoder = Rows::from_matrix(self.encoder.view().transpose());
        let mut tensors = vec![
            ("W_enc", vec![width, features], &encoder.values),
            ("W_dec", vec![features, width], &self.decoder.values),
            ("b_dec", vec![width], &self.decoder_bias),
        ];
        let bias = &self.encoder_bias;
        let per_feature = match &self.activation {
            Activation::JumpRelu { thresholds } => vec![("b_enc", bias), ("threshold", thresholds)],
            Activation::Gated { gate_bias, log_scales } => {
                vec![("b_mag", bias), ("b_gate", gate_bias), ("r_mag", log_scales)]
            }
            _ => vec![("b_enc", bias)],
        };
        tensors
            .extend(per_feature.into_iter().map(|(name, values)| (name, vec![features], values)));
        let views = tensors.into_iter().map(|(name, shape, values)| {
            let view = TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values));
            (name, view.expect("the shape is the tensor's own"))
        });
        safetensors::serialize(views, None).expect("the header is short and valid")
    }
}

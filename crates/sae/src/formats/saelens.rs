//! SAELens. Version 6 nests what it knows of the model under `metadata`; older configs are flat.

use serde_json::Value;

use super::{Config, Tensors};
use crate::autoencoder::{Activation, Normalisation};
use crate::{Origin, Result, Sae, check};

const SCALED: &str = "expected_average_only_in";

pub(super) fn read(config: &Config, tensors: &mut Tensors, scale: Option<f32>) -> Result<Sae> {
    let (width, features) = (config.require("d_in")?, config.require("d_sae")?);
    let (activation, bias_name) = activation(config, tensors, features)?;
    let (normalisation, scale) = normalisation(config, scale)?;
    let origin = Origin {
        model: config.first(&["metadata.model_name", "model_name"])?,
        hook: config.first(&["metadata.hook_name", "hook_name", "hook_point"])?,
        training_tokens: training_tokens(config),
    };
    tensors.drop_unit_scaling();
    let mut sae = Sae {
        encoder: tensors.columns("W_enc", features, width)?,
        encoder_bias: tensors.vector(bias_name, features)?,
        decoder: tensors.rows("W_dec", features, width)?,
        decoder_bias: tensors.vector("b_dec", width)?,
        activation,
        subtracts_decoder_bias: config.get("apply_b_dec_to_input")?.unwrap_or(true),
        centres_inputs: centres_inputs(config, &origin)?,
        normalisation,
        origin,
    };
    if matches!(sae.activation, Activation::TopK { .. })
        && config.get("rescale_acts_by_decoder_norm")? == Some(true)
    {
        sae.fold_decoder_norms();
    }
    if let Some(scale) = scale {
        sae.fold_input_scale(scale);
    }
    Ok(sae)
}

/// The activation, and the name of the encoder's bias.
fn activation(
    config: &Config,
    tensors: &mut Tensors,
    features: usize,
) -> Result<(Activation, &'static str)> {
    let architecture = config.get::<String>("architecture")?;
    let function = config.first::<String>(&["activation_fn_str", "activation_fn"])?;
    let activation = match (architecture.as_deref().unwrap_or("standard"), function.as_deref()) {
        // Old configs call a TopK SAE standard, and name its activation apart.
        ("topk", None | Some("relu" | "topk")) | ("standard", Some("topk")) => {
            config.allow_only("activation_fn_kwargs.signed", false)?;
            let k = config.first(&["activation_fn_kwargs.k", "k"])?;
            let k = k.ok_or_else(|| config.missing("k", ""))?;
            check::active_count(k, features)?;
            Activation::TopK { k }
        }
        ("standard", None | Some("relu")) => Activation::Relu,
        ("jumprelu", None | Some("relu")) if tensors.has("log_threshold") => {
            let logs = tensors.vector("log_threshold", features)?;
            Activation::JumpRelu { thresholds: logs.into_iter().map(f32::exp).collect() }
        }
        ("jumprelu", None | Some("relu")) => {
            Activation::JumpRelu { thresholds: tensors.vector("threshold", features)? }
        }
        ("gated", None | Some("relu")) => {
            let gate_bias = tensors.vector("b_gate", features)?;
            let log_scales = tensors.vector("r_mag", features)?;
            return Ok((Activation::Gated { gate_bias, log_scales }, "b_mag"));
        }
        ("standard" | "topk" | "jumprelu" | "gated", Some(function)) => {
            return Err(config.unsupported("activation_fn", function));
        }
        (other, _) => return Err(config.unsupported("architecture", other)),
    };
    Ok((activation, "b_enc"))
}

/// What is done to each token, and any fixed scale to fold into the weights.
fn normalisation(config: &Config, scale: Option<f32>) -> Result<(Normalisation, Option<f32>)> {
    const KEY: &str = "normalize_activations";
    // `hook_z` only lays the heads side by side, as a row of activations already does.
    if config.get::<String>("reshape_activations")?.as_deref() != Some("hook_z") {
        config.allow_only("reshape_activations", "none")?;
    }
    let setting = config.get::<Value>(KEY)?.unwrap_or(false.into());
    if setting == true || setting == SCALED {
        let advice = ", which expected_average_only_in needs; pass it to `Loading::input_scale`";
        let scale = scale.ok_or_else(|| config.missing("the scale of the inputs", advice))?;
        return Ok((Normalisation::None, Some(scale)));
    }
    let named = setting.as_str().and_then(|name| name.parse().ok());
    let known = named.or((setting == false).then_some(Normalisation::None));
    Ok((known.ok_or_else(|| config.unsupported(KEY, setting))?, None))
}

/// `center_writing_weights` takes the mean out of the residual stream and what is added to it,
/// but not out of the activations inside a block.
fn centres_inputs(config: &Config, origin: &Origin) -> Result<bool> {
    let centred = config.first(&[
        "metadata.model_from_pretrained_kwargs.center_writing_weights",
        "model_from_pretrained_kwargs.center_writing_weights",
    ])?;
    // Configs from before SAELens recorded its model's options, such as `gpt2-small-res-jb`'s, were
    // trained under TransformerLens's default, which centres a model with layer norms.
    let is_old = config.get::<serde_json::Value>("model_from_pretrained_kwargs")?.is_none()
        && config.get::<String>("hook_point")?.is_some();
    let has_layer_norms = origin
        .model
        .as_deref()
        .is_some_and(|model| model.contains("gpt2") || model.contains("pythia"));
    let centred = centred.or((is_old && has_layer_norms).then_some(true));
    let inside = |hook: &str| [".attn.", ".mlp.", ".ln"].iter().any(|part| hook.contains(part));
    Ok(centred == Some(true) && !origin.hook.as_deref().is_some_and(inside))
}

/// Only a record, so a value that makes no sense is left out and not refused.
fn training_tokens(config: &Config) -> Option<u64> {
    let keys = ["metadata.training_tokens", "training_tokens", "total_training_tokens"];
    config.first::<f64>(&keys).ok()?.filter(|&tokens| tokens >= 0.0).map(|tokens| tokens as u64)
}

//! Gemma Scope: `params.npz` with no config, and Gemma Scope 2's `params.safetensors` with one.

use std::path::Path;

use super::locate::{has_extension, iterate_ancestor_names, parse_number_after};
use super::{Config, Tensors};
use crate::autoencoder::{Activation, Normalisation};
use crate::{Error, Origin, Result, Sae};

const EMBEDDINGS: &str = "hook_embed";

pub(super) fn matches_format(tensors: &Tensors) -> bool {
    tensors.has("w_dec")
        || tensors.path.ends_with("params.safetensors")
        || has_extension(&tensors.path, &["npz"])
}

pub(super) fn read(config: &Config, tensors: &mut Tensors) -> Result<Sae> {
    config.allow_only("architecture", "jump_relu")?;
    config.allow_only("affine_connection", false)?;
    let hook = config.get::<String>("hf_hook_point_in")?;
    if let Some(hook) = &hook {
        // A transcoder writes somewhere other than it reads.
        config.allow_only("hf_hook_point_out", hook.as_str())?;
    }
    let from_path = parse_origin_from_path(&tensors.path)?;
    let origin = Origin {
        model: config.get("model_name")?.or(from_path.model),
        hook: hook.or(from_path.hook),
        training_tokens: None,
    };

    let (width, features) = (tensors.length("b_dec")?, tensors.length("b_enc")?);
    let lower_case = tensors.has("w_enc") || tensors.has("w_dec");
    let [encoder, decoder] = if lower_case { ["w_enc", "w_dec"] } else { ["W_enc", "W_dec"] };
    tensors.drop_unit_scaling();
    let mut sae = Sae {
        encoder: tensors.columns(encoder, features, width)?,
        encoder_bias: tensors.vector("b_enc", features)?,
        decoder: tensors.rows(decoder, features, width)?,
        decoder_bias: tensors.vector("b_dec", width)?,
        activation: Activation::JumpRelu { thresholds: tensors.vector("threshold", features)? },
        subtracts_decoder_bias: false,
        centres_inputs: false,
        normalisation: Normalisation::None,
        origin,
    };
    // These were trained on embeddings before Gemma multiplies them by √width.
    if sae.origin.hook.as_deref() == Some(EMBEDDINGS) {
        sae.fold_input_scale((width as f32).sqrt().recip());
    }
    Ok(sae)
}

/// Reads `gemma-scope-2b-pt-res/layer_12/width_16k/average_l0_82/params.npz`.
fn parse_origin_from_path(path: &Path) -> Result<Origin> {
    // The hub's cache puts two more directories under the repository's.
    let repository =
        iterate_ancestor_names(path).take(7).find_map(|name| name.split_once("gemma-scope-"));
    let parts: Vec<&str> = repository.map_or(Vec::new(), |(_, rest)| rest.split('-').collect());
    if parts.contains(&"transcoders") {
        return Err(Error::NotApplicable { reason: "Gemma Scope's transcoders are not supported" });
    }
    let (model, site) = match parts[..] {
        [size, "pt", site] => (Some(format!("google/gemma-2-{size}")), site),
        [size, "it", site] => (Some(format!("google/gemma-2-{size}-it")), site),
        _ => (None, ""),
    };
    let hook_directory = iterate_ancestor_names(path).nth(3).unwrap_or_default();
    let hook = match (site, parse_number_after(hook_directory, "layer_")) {
        _ if hook_directory == "embedding" => Some(EMBEDDINGS.into()),
        ("res", Some(block)) => Some(Origin::format_block_hook(block)),
        ("mlp", Some(block)) => Some(format!("blocks.{block}.hook_mlp_out")),
        ("att", Some(block)) => Some(format!("blocks.{block}.attn.hook_z")),
        _ => None,
    };
    Ok(Origin { model, hook, training_tokens: None })
}

//! The supported families, and the settings that all of them refuse.

use serde_json::json;

use super::module::Module;
use super::multimodal::get_text_config;
use super::remote_code::check_stock_classes;
use super::{bert, gemma, gpt2, llama, neox, qwen};
use crate::checkpoint::{WEIGHT_FILE, WEIGHT_INDEX_FILE, Weights};
use crate::config::ConfigFile;
use crate::network::Network;
use crate::{Error, Result};

type NetworkBuilder = fn(&ConfigFile, &Module<'_>) -> Result<Network>;

/// By `model_type`, without the suffix `_text` of a multimodal model's text config.
const FAMILIES: [(&str, NetworkBuilder); 15] = [
    ("llama", llama::build_llama),
    ("mistral", llama::build_mistral),
    ("phi3", llama::build_phi3),
    ("qwen2", qwen::build_qwen2),
    ("qwen3", qwen::build_qwen3),
    ("qwen3_moe", qwen::build_qwen3_moe),
    ("qwen3_5", qwen::build_qwen3_5),
    ("gemma2", gemma::build_gemma2),
    ("gemma3", gemma::build_gemma3),
    ("gemma4", gemma::build_gemma4),
    ("gemma4_unified", gemma::build_gemma4_unified),
    ("gpt2", gpt2::build_gpt2),
    ("gpt_neox", neox::build_neox),
    ("bert", bert::build_bert),
    ("xlm-roberta", bert::build_xlm_roberta),
];

/// Validates `config.json`, and finds and validates every tensor that it implies.
pub(crate) fn build_network(file: &ConfigFile, weights: &Weights) -> Result<Network> {
    let model_type: String = file.parse_setting("model_type")?;
    let family = model_type.strip_suffix("_text").unwrap_or(&model_type);
    let Some((_, build_family)) = FAMILIES.iter().find(|(name, _)| *name == family) else {
        let supported = FAMILIES.map(|(name, _)| name).join(", ");
        return Err(Error::UnsupportedArchitecture { model_type, supported });
    };
    check_stock_classes(file, &model_type)?;
    file.forbid_setting("quantization_config")?;
    file.forbid_setting("configuration_files")?;
    file.restrict_setting("transformers_weights", [WEIGHT_FILE, WEIGHT_INDEX_FILE])?;

    let mut text_config = get_text_config(file);
    // Of Gemma 3's two classes, the multimodal one does not cap its logits.
    if family == "gemma3" && file.has_setting("text_config") {
        text_config = text_config.with_overrides(json!({"final_logit_softcapping": null}));
    }
    for setting in ["quantization_config", "add_cross_attention", "pruned_heads"] {
        text_config.forbid_setting(setting)?;
    }
    text_config.restrict_setting("is_causal", [true])?;
    if !family.starts_with("gemma4") {
        text_config.forbid_setting("per_layer_config")?;
        text_config.forbid_setting("use_bidirectional_attention")?;
    }
    build_family(&text_config, &Module::new(weights))
}

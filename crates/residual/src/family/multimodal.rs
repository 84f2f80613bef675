//! The settings of the text model, which a multimodal config nests in `text_config`.

use serde_json::{Value, json};

use crate::Result;
use crate::config::ConfigFile;

const TEXT_CONFIG: &str = "text_config";

pub(super) fn get_text_config(file: &ConfigFile) -> ConfigFile {
    if file.has_setting(TEXT_CONFIG) { file.get_section(TEXT_CONFIG) } else { file.clone() }
}

/// Replaces settings of the text model by those of the object `overrides`.
pub(crate) fn override_text_config(file: &ConfigFile, overrides: Value) -> ConfigFile {
    let text_config = get_text_config(file).with_overrides(overrides);
    match file.has_setting(TEXT_CONFIG) {
        true => file.with_overrides(json!({TEXT_CONFIG: text_config.into_json()})),
        false => text_config,
    }
}

/// `tie_word_embeddings`, with the family's default. A multimodal config has the setting at two
/// levels, one for each of transformers' classes, and either can be why a tensor is not stored.
pub(crate) fn has_tied_embeddings(file: &ConfigFile) -> Result<bool> {
    let parse_flag = |level: &ConfigFile| level.parse_setting("tie_word_embeddings");
    let model_type: String = file.parse_setting("model_type")?;
    Ok(match [parse_flag(file)?, parse_flag(&get_text_config(file))?] {
        [None, None] => model_type == "gpt2" || model_type.starts_with("gemma"),
        flags => flags.contains(&Some(true)),
    })
}

//! Refuses a checkpoint whose `auto_map` replaces the model's classes by code of its own.
//!
//! Such a checkpoint often keeps a stock `model_type` and stock tensor names while it changes the
//! forward pass, for example to bidirectional attention. A stock class name proves nothing, as
//! edited copies keep it.

use crate::checkpoint::MODEL_CONFIG_FILE;
use crate::config::ConfigFile;
use crate::{Error, Result};

/// The auto classes that load a language model or its backbone.
const MODEL_LOADERS: [&str; 7] = [
    "AutoConfig",
    "AutoModel",
    "AutoModelForCausalLM",
    "AutoModelForImageTextToText",
    "AutoModelForMaskedLM",
    "AutoModelForMultimodalLM",
    "AutoModelForVision2Seq",
];

/// By `model_type`, the classes that transformers adopted as its own. The original
/// checkpoints still name them, for versions of transformers from before that.
const UPSTREAMED_CLASSES: [(&str, &[&str]); 1] = [(
    "phi3",
    &[
        "configuration_phi3.Phi3Config",
        "modeling_phi3.Phi3Model",
        "modeling_phi3.Phi3ForCausalLM",
        "modeling_phi3.Phi3ForSequenceClassification",
        "modeling_phi3.Phi3ForTokenClassification",
    ],
)];

pub(super) fn check_stock_classes(file: &ConfigFile, model_type: &str) -> Result<()> {
    let auto_map = file.get_section("auto_map");
    let architectures = file.get_json("architectures").as_array();
    for loader in auto_map.list_settings() {
        let Some(reference) = auto_map.get_json(loader).as_str() else { continue };
        // A reference to another repository is `owner/name--module.Class`.
        let path = reference.rsplit_once("--").map_or(reference, |(_, path)| path);
        let class = path.rsplit_once('.').map_or(path, |(_, class)| class);
        let is_architecture = architectures.is_some_and(|classes| classes.contains(&class.into()));
        let is_upstreamed = UPSTREAMED_CLASSES
            .iter()
            .any(|(family, classes)| *family == model_type && classes.contains(&path));
        if (MODEL_LOADERS.contains(&loader) || is_architecture) && !is_upstreamed {
            return Err(Error::UnsupportedSetting {
                file: MODEL_CONFIG_FILE.into(),
                setting: format!("auto_map.{loader}"),
                value: format!("the custom code {reference:?}"),
            });
        }
    }
    Ok(())
}

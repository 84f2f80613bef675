//! Comparing a GGUF file's model hint with the model in use.

use conceptology_store::ProvenanceFields;

/// Tools write the hint as llama.cpp's architecture (`qwen3moe`), transformers' `model_type`
/// (`qwen3_moe`), a release (`qwen2.5`) or a model's name, so those are all accepted.
pub(crate) fn check_model_hint(
    hint: &str,
    in_use: &ProvenanceFields<'_>,
) -> conceptology_store::Result<()> {
    let normalise = |name: &str| {
        let last_component = name.trim_end_matches('/').rsplit('/').next().unwrap_or(name);
        let name = last_component.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        // llama.cpp runs Mistral as Llama, and Gemma's text stream has a `model_type` of its own.
        name.replace("mistral", "llama").replace("unified", "").trim_end_matches("text").to_owned()
    };
    let Some(family) = in_use.family else {
        return Err(conceptology_store::Error::Unrecorded { what: "family of the model in use" });
    };
    let (normalised, model) = (normalise(hint), normalise(in_use.model.unwrap_or_default()));
    let is_name = !normalised.is_empty() && normalised == model;
    if is_name || normalised.contains(&normalise(family)) {
        return Ok(());
    }
    let (recorded, found) = (hint.into(), family.into());
    Err(conceptology_store::Error::Mismatch { what: "model family", recorded, found })
}

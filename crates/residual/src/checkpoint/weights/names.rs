//! Tensor names that do not depend on the transformers class that saved them.

pub(in crate::checkpoint) const EMBEDDINGS: &str = "embed_tokens.weight";
pub(in crate::checkpoint) const HEAD: &str = "lm_head.weight";

/// The modules in which a class with a head, or a multimodal class, nests the text model.
const WRAPPER_MODULES: [&str; 6] =
    ["model.", "language_model.", "transformer.", "gpt_neox.", "bert.", "roberta."];

/// For each decoder's naming scheme, its final norm and the embedding table in the same module.
pub(super) const DECODER_TENSORS: [(&str, &str); 3] = [
    ("norm.weight", EMBEDDINGS),
    ("ln_f.weight", "wte.weight"),
    ("final_layer_norm.weight", "embed_in.weight"),
];

/// The name of a tensor within the text model, with every family's embedding table as
/// [`EMBEDDINGS`] and its output head as [`HEAD`].
pub(in crate::checkpoint) fn canonicalize_name(mut name: &str) -> String {
    while let Some(rest) = WRAPPER_MODULES.iter().find_map(|module| name.strip_prefix(module)) {
        name = rest;
    }
    match name {
        "wte.weight" | "embed_in.weight" | "embeddings.word_embeddings.weight" => EMBEDDINGS.into(),
        "embed_out.weight" => HEAD.into(),
        _ => name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"),
    }
}

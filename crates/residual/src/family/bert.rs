//! The BERT and XLM-R encoders, the architectures of most sentence embedders.

use serde::Deserialize;
use serde_json::json;

use super::module::Module;
use super::settings::partition_heads;
use crate::Result;
use crate::config::{ConfigFile, Count, Positive, Size};
use crate::network::{
    Activation, Attention, AttentionMask, Block, Embeddings, FeedForward, Heads, Mixer, Mlp,
    Network, ResidualLayout,
};

#[derive(Deserialize)]
struct BertConfig {
    vocab_size: Size,
    type_vocab_size: Size,
    hidden_size: Size,
    intermediate_size: Size,
    num_hidden_layers: Count,
    num_attention_heads: Count,
    max_position_embeddings: Size,
    layer_norm_eps: Positive,
    hidden_act: Activation,
}

pub(super) fn build_bert(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    build_encoder(file, root, "bert", 0)
}

/// BERT with positions that start at `pad_token_id + 1`.
pub(super) fn build_xlm_roberta(file: &ConfigFile, root: &Module<'_>) -> Result<Network> {
    let pad_token_id = file.parse_setting::<Option<u16>>("pad_token_id")?.unwrap_or(1);
    build_encoder(file, root, "roberta", usize::from(pad_token_id) + 1)
}

fn build_encoder(
    file: &ConfigFile,
    root: &Module<'_>,
    backbone_name: &str,
    first_position: usize,
) -> Result<Network> {
    file.restrict_setting("position_embedding_type", ["absolute"])?;
    file.forbid_setting("is_decoder")?;
    let file = file.with_defaults(json!({
        "hidden_act": "gelu", "layer_norm_eps": 1e-12, "max_position_embeddings": 512,
        "type_vocab_size": 2,
    }));
    let config: BertConfig = file.parse()?;
    let (width, intermediate_size) = (config.hidden_size.0, config.intermediate_size.0);
    let epsilon = config.layer_norm_eps.0 as f32;
    let heads = partition_heads(&file, config.hidden_size, config.num_attention_heads)?;
    let heads = Heads { mask: AttentionMask::Bidirectional, ..heads };

    let backbone = root.find_backbone(&[backbone_name], "embeddings.word_embeddings.weight");
    let build_block = |index| {
        let layer = backbone.get_submodule("encoder.layer").get_submodule(index);
        let projections = [("query", width), ("key", width), ("value", width)];
        let input =
            layer.get_submodule("attention.self").build_fused_linear(&projections, width, true)?;
        let output = layer.build_linear("attention.output.dense", width, width, true)?;
        let mixer = Mixer::Attention(Attention::new(input, output, heads, None));
        let mlp = Mlp {
            input: layer.build_linear("intermediate.dense", width, intermediate_size, true)?,
            activation: config.hidden_act,
            is_gated: false,
            output: layer.build_linear("output.dense", intermediate_size, width, true)?,
        };
        let build_norm = |name| layer.build_layer_norm(name, width, epsilon);
        let norms = [build_norm("attention.output.LayerNorm")?, build_norm("output.LayerNorm")?];
        Ok(Block::new(ResidualLayout::PostNorm, norms, mixer, FeedForward::Dense(mlp)))
    };
    let embeddings = backbone.get_submodule("embeddings");
    let get_table = |name, row_count: Size| embeddings.get_tensor(name, &[row_count.0, width]);
    let position_count = config.max_position_embeddings.0;
    let position_rows = first_position.min(position_count)..position_count;
    let positions = get_table("position_embeddings.weight", config.max_position_embeddings)?;
    Ok(Network {
        blocks: (0..config.num_hidden_layers.0).map(build_block).collect::<Result<_>>()?,
        head: None,
        context_length: position_rows.len(),
        embeddings: Embeddings {
            positions: Some(positions.slice_rows(position_rows)),
            token_types: Some(get_table("token_type_embeddings.weight", config.type_vocab_size)?),
            norm: Some(embeddings.build_layer_norm("LayerNorm", width, epsilon)?),
            ..Embeddings::new(get_table("word_embeddings.weight", config.vocab_size)?)
        },
        is_encoder: true,
    })
}

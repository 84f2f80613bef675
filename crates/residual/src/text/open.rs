//! From a checkpoint's files to the tokenizer that `AutoTokenizer` would build.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use tokenizers::{EncodeOptions, Token};

use super::added::AddedToken;
use super::added_order::merge_added_tokens;
use super::class::{TokenizerClass, fix_mistral_regex};
use super::control::ControlTokens;
use super::settings::TokenizerSettings;
use super::sources::TemplateSources;
use super::template::ChatTemplates;
use super::tokenizer::Tokenizer;
use crate::checkpoint::Checkpoint;
use crate::config::{ConfigFile, Flag, read_json};
use crate::{Error, Result};

const PIPELINE_FILE: &str = "tokenizer.json";

impl Tokenizer {
    /// `base` differs from `requested` only if `requested` is an adapter.
    pub fn open(
        requested: &Checkpoint,
        base: &Checkpoint,
        model_config: &ConfigFile,
        model_name: &str,
        is_encoder: bool,
    ) -> Result<Self> {
        let requested_path = requested.find_file(PIPELINE_FILE)?;
        let base = (!std::ptr::eq(requested, base)).then_some(base);
        let (mut settings, sources) = read_settings(requested, base, requested_path.is_some())?;
        let path = requested_path
            .map_or_else(|| base.unwrap_or(requested).fetch_file(PIPELINE_FILE), Ok)?;
        let mut pipeline = Value::Object(read_json(&path)?);
        if !pipeline["model"].is_object() {
            return Err(Error::bad_file(&path, "`model` is missing or is not an object"));
        }

        let config = settings.config.clone().unwrap_or_default();
        config.forbid_setting("fast_tokenizer_files")?;
        config.forbid_setting("init_inputs")?;
        // A tokenizer.json without a config, or in format 2, fully describes its pipeline.
        let class = match settings.config.is_some() && pipeline["version"] != "2.0" {
            true => TokenizerClass::select(&config, model_config, &pipeline)?,
            false => TokenizerClass::Generic,
        };
        for (name, content) in class.get_default_tokens() {
            settings.set_default_token(name, content);
        }
        if let Some(content) = pipeline["padding"]["pad_token"].as_str() {
            settings.set_default_token("pad_token", content);
        }
        class.rebuild_pipeline(&mut pipeline, &config, &settings)?;
        fix_mistral_regex(&mut pipeline, &config, model_config)?;

        let stored_tokens = Option::<Vec<AddedToken>>::deserialize(&pipeline["added_tokens"])
            .map_err(|error| Error::bad_file(&path, format!("added_tokens: {error}")))?;
        let mut tokens = merge_added_tokens(stored_tokens.unwrap_or_default(), &settings, class);
        let templates = ChatTemplates::compile(sources, collect_token_variables(&settings));
        let control_tokens = ControlTokens::select(&tokens, &settings, &config, &templates)?;
        let Flag(split_special_tokens) = config.parse_setting("split_special_tokens")?;
        if !split_special_tokens {
            // The tokenizers crate can encode an added token as text only if it is special.
            let is_control = |token: &&mut AddedToken| control_tokens.contains(&token.content);
            tokens.iter_mut().filter(is_control).for_each(AddedToken::mark_special);
        }
        pipeline["added_tokens"] = tokens.iter().map(AddedToken::to_json).collect();

        let inner = build_tokenizer(pipeline, &path)?;
        let find_id = |name: &str| inner.token_to_id(settings.get_named_token(name)?);
        let [prefix_ids, suffix_ids] = match class.get_framing_names() {
            Some(names) => names.map(|name| Vec::from_iter(name.and_then(find_id))),
            None => get_framing_ids(&inner),
        };
        let eos_token_id = find_id("eos_token");
        let options = EncodeOptions::no_specials().without_padding().without_truncation();
        Ok(Self {
            options: options.with_encode_special_tokens(split_special_tokens),
            model_name: model_name.into(),
            inner,
            prefix_ids,
            suffix_ids,
            eos_token_id,
            templates,
            control_tokens,
            is_encoder,
        })
    }
}

/// An adapter inherits from `base` the chat template and the settings that it does not have.
fn read_settings(
    requested: &Checkpoint,
    base: Option<&Checkpoint>,
    has_pipeline: bool,
) -> Result<(TokenizerSettings, TemplateSources)> {
    let settings = TokenizerSettings::read(requested)?;
    let sources = TemplateSources::find(requested, settings.config.as_ref())?;
    let is_complete = has_pipeline && settings.config.is_some();
    let Some(base) = base.filter(|_| !is_complete || !sources.has_default()) else {
        return Ok((settings, sources));
    };
    let mut base_settings = TokenizerSettings::read(base)?;
    let sources = match sources.has_default() {
        true => sources,
        false => TemplateSources::find(base, base_settings.config.as_ref())?,
    };
    // The adapter's tokenizer.json may add tokens that the base's `added_tokens_decoder` lacks.
    base_settings.has_decoder &= !has_pipeline;
    Ok((if is_complete { settings } else { settings.merge_onto(base_settings) }, sources))
}

fn collect_token_variables(settings: &TokenizerSettings) -> Map<String, Value> {
    let tokens = settings.list_named_tokens();
    tokens.map(|(name, token)| (name.into(), token.content.as_str().into())).collect()
}

/// `tokenizers::from_str` would parse the vocabulary once more to convert it.
fn build_tokenizer(mut pipeline: Value, path: &Path) -> Result<tokenizers::Tokenizer> {
    tokenizers::canonicalize_value(&mut pipeline).map_err(|e| Error::bad_file(path, e))?;
    tokenizers::from_json(&pipeline.to_string()).map_err(|e| Error::bad_file(path, e))
}

/// The ids that the post-processor puts before and after a text.
fn get_framing_ids(tokenizer: &tokenizers::Tokenizer) -> [Vec<u32>; 2] {
    let get_ids = |tokens: &[(Token, u8)]| tokens.iter().map(|(token, _)| token.id()).collect();
    let template = tokenizer.get_post_processor().single();
    [get_ids(&template.prefix), get_ids(&template.suffix)]
}

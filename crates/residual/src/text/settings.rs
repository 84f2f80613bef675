//! `tokenizer_config.json`, merged with the two older files that transformers still reads.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::added::AddedToken;
use crate::checkpoint::Checkpoint;
use crate::config::{ConfigFile, read_json};
use crate::{Error, Result};

const CONFIG_FILE: &str = "tokenizer_config.json";
const SPECIAL_TOKENS_FILE: &str = "special_tokens_map.json";
const ADDED_TOKENS_FILE: &str = "added_tokens.json";

/// In the order in which transformers numbers those that the vocabulary lacks.
const STANDARD_TOKEN_NAMES: [&str; 7] =
    ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

/// The settings that an adapter's `tokenizer_config.json` can inherit from its base model's.
const INHERITED_SETTINGS: [&str; 10] = [
    "tokenizer_class",
    "auto_map",
    "add_prefix_space",
    "legacy",
    "do_lower_case",
    "strip_accents",
    "tokenize_chinese_chars",
    "split_special_tokens",
    "fix_mistral_regex",
    "chat_control_tokens",
];

#[derive(Default)]
pub(super) struct TokenizerSettings {
    /// `None` if there is no `tokenizer_config.json`.
    pub config: Option<ConfigFile>,
    /// By variable name, such as `bos_token`. An explicit null, `None`, cancels a class's default.
    named_tokens: Vec<(String, Option<AddedToken>)>,
    /// The special tokens that have no variable name.
    pub extra_tokens: Vec<AddedToken>,
    /// By id, from `added_tokens_decoder` or else `added_tokens.json`.
    pub added_tokens: BTreeMap<u32, AddedToken>,
    /// Whether `added_tokens` is `added_tokens_decoder`, which overrides `tokenizer.json`.
    pub has_decoder: bool,
}

impl TokenizerSettings {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let mut settings = Self::default();
        if let Some(path) = checkpoint.find_file(CONFIG_FILE)? {
            let config = ConfigFile::read(&path)?;
            settings.read_special_tokens(CONFIG_FILE, &read_json(&path)?)?;
            if config.has_setting("added_tokens_decoder") {
                settings.added_tokens =
                    config.parse_setting("added_tokens_decoder").and_then(parse_ids)?;
                settings.has_decoder = true;
            }
            settings.config = Some(config);
        }
        if settings.has_decoder {
            return Ok(settings);
        }
        if let Some(path) = checkpoint.find_file(SPECIAL_TOKENS_FILE)? {
            settings.read_special_tokens(SPECIAL_TOKENS_FILE, &read_json(&path)?)?;
        }
        if let Some(path) = checkpoint.find_file(ADDED_TOKENS_FILE)? {
            for (content, id) in read_json::<BTreeMap<String, u32>>(&path)? {
                let is_special = settings.list_special_tokens().any(|t| t.content == content);
                settings.added_tokens.insert(id, AddedToken::new(content, is_special));
            }
        }
        Ok(settings)
    }

    /// Inherits from `base` the settings that this adapter's files omit.
    pub fn merge_onto(self, mut base: Self) -> Self {
        for (name, token) in self.named_tokens {
            base.set_named_token(&name, token);
        }
        base.extra_tokens.extend(self.extra_tokens);
        base.added_tokens.extend(self.added_tokens);
        base.has_decoder |= self.has_decoder;
        base.config =
            match (self.config, base.config) {
                (Some(adapter), Some(base)) => {
                    let defaults = INHERITED_SETTINGS.map(|name| (name, base.get_json(name)));
                    let defaults = defaults.into_iter().filter(|(_, value)| !value.is_null());
                    Some(adapter.with_defaults(
                        defaults.map(|(name, value)| (name, value.clone())).collect(),
                    ))
                }
                (adapter, base) => adapter.or(base),
            };
        base
    }

    /// Sets the token `name` to `content`, unless a file sets it.
    pub fn set_default_token(&mut self, name: &str, content: &str) {
        if self.named_tokens.iter().all(|(known, _)| known != name) {
            self.set_named_token(name, Some(AddedToken::new(content, true)));
        }
    }

    pub fn get_named_token(&self, name: &str) -> Option<&str> {
        let (_, token) = self.list_named_tokens().find(|(known, _)| *known == name)?;
        Some(&token.content)
    }

    pub fn list_named_tokens(&self) -> impl Iterator<Item = (&str, &AddedToken)> {
        self.named_tokens.iter().filter_map(|(name, token)| Some((name.as_str(), token.as_ref()?)))
    }

    pub fn list_special_tokens(&self) -> impl Iterator<Item = &AddedToken> {
        self.list_named_tokens().map(|(_, token)| token).chain(&self.extra_tokens)
    }

    fn set_named_token(&mut self, name: &str, token: Option<AddedToken>) {
        match self.named_tokens.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => *known = token,
            None => self.named_tokens.push((name.into(), token)),
        }
        let find_rank = |name: &str| STANDARD_TOKEN_NAMES.iter().position(|&known| known == name);
        self.named_tokens.sort_by_key(|(name, _)| find_rank(name).unwrap_or(usize::MAX));
    }

    fn read_special_tokens(&mut self, file: &str, values: &Map<String, Value>) -> Result<()> {
        let refuse_token = |name: &str, reason: String| Error::InvalidConfig {
            file: file.into(),
            reason: format!("{name}: {reason}"),
        };
        let parse_token = |name: &str, value: &Value| {
            AddedToken::parse_special(value).map_err(|reason| refuse_token(name, reason))
        };
        for (name, value) in values {
            let is_token = value.is_string() || value["content"].is_string();
            if STANDARD_TOKEN_NAMES.contains(&name.as_str()) || name.ends_with("_token") && is_token
            {
                let token = (!value.is_null()).then(|| parse_token(name, value)).transpose()?;
                self.set_named_token(name, token);
            }
        }
        for name in ["extra_special_tokens", "additional_special_tokens"] {
            match values.get(name).unwrap_or(&Value::Null) {
                Value::Null => {}
                // The older name applies only if no list has been read.
                Value::Array(_) if name.starts_with("add") && !self.extra_tokens.is_empty() => {}
                Value::Array(tokens) => {
                    for token in tokens {
                        self.extra_tokens.push(parse_token(name, token)?);
                    }
                }
                Value::Object(tokens) => {
                    for (name, token) in tokens {
                        self.set_named_token(name, Some(parse_token(name, token)?));
                    }
                }
                other => {
                    return Err(refuse_token(name, format!("{other} is not a list of tokens")));
                }
            }
        }
        Ok(())
    }
}

fn parse_ids(tokens: BTreeMap<String, AddedToken>) -> Result<BTreeMap<u32, AddedToken>> {
    let parse_entry = |(id, token): (String, AddedToken)| match id.parse() {
        Ok(id) => Ok((id, token)),
        Err(_) => Err(Error::InvalidConfig {
            file: CONFIG_FILE.into(),
            reason: format!("added_tokens_decoder: the key {id:?} is not a token id"),
        }),
    };
    tokens.into_iter().map(parse_entry).collect()
}

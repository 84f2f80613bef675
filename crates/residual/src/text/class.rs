//! transformers' tokenizer classes. All but the generic one take only the vocabulary, the merges
//! and the post-processor from `tokenizer.json`, and build the rest from their own settings.

use serde::Deserialize;
use serde_json::{Value, json};
use strum::EnumString;

use super::settings::TokenizerSettings;
use crate::config::{ConfigFile, Flag};
use crate::{Error, Result};

const QWEN2_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN3_5_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN_PATTERN: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// `fix_mistral_regex` applies only to a larger vocabulary than this.
const TEKKEN_MIN_VOCABULARY_SIZE: usize = 100_000;

/// Parses from a `tokenizer_class` without the suffix `Fast`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
pub(super) enum TokenizerClass {
    /// Runs `tokenizer.json` unchanged.
    #[strum(serialize = "TokenizersBackend", serialize = "PreTrainedTokenizer")]
    #[strum(serialize = "PythonBackend", serialize = "BloomTokenizer")]
    Generic,
    #[strum(serialize = "BertTokenizer", serialize = "DistilBertTokenizer")]
    #[strum(serialize = "ElectraTokenizer")]
    Bert,
    #[strum(serialize = "CodeLlamaTokenizer")]
    CodeLlama,
    #[strum(serialize = "GemmaTokenizer")]
    Gemma,
    #[strum(serialize = "GPT2Tokenizer")]
    Gpt2,
    #[strum(serialize = "GPTNeoXTokenizer")]
    GptNeox,
    #[strum(serialize = "LlamaTokenizer")]
    Llama,
    #[strum(serialize = "Qwen2Tokenizer")]
    Qwen2,
    #[strum(serialize = "Qwen3_5Tokenizer")]
    Qwen3_5,
    #[strum(serialize = "RobertaTokenizer")]
    Roberta,
    #[strum(serialize = "XLMRobertaTokenizer")]
    XlmRoberta,
}

impl TokenizerClass {
    /// The class that `AutoTokenizer` selects. `pipeline` is `tokenizer.json`.
    pub fn select(
        config: &ConfigFile,
        model_config: &ConfigFile,
        pipeline: &Value,
    ) -> Result<Self> {
        let model_type = model_config.get_json("model_type").as_str().unwrap_or_default();
        let declaring_config =
            if config.has_setting("tokenizer_class") { config } else { model_config };
        let declared_name: Option<String> = declaring_config.parse_setting("tokenizer_class")?;
        let declared_class = declared_name
            .as_deref()
            .and_then(|name| name.strip_suffix("Fast").unwrap_or(name).parse().ok());
        let auto_map = config.get_json("auto_map");
        let has_custom_code = auto_map.is_array() || !auto_map["AutoTokenizer"].is_null();
        let class = match (model_type, declared_class) {
            (_, None) if has_custom_code => return Err(config.refuse_setting("auto_map")),
            (_, Some(class)) if has_custom_code => class,
            // For these model types transformers overrides the declared class.
            ("mistral" | "phi3", _) => Self::Generic,
            ("qwen2", _) => Self::Qwen2,
            ("qwen3_5", _) => Self::Qwen3_5,
            (_, Some(Self::Llama)) if is_byte_level(pipeline) => Self::Generic,
            (_, Some(class)) => class,
            _ if declared_name.is_some() => {
                return Err(declaring_config.refuse_setting("tokenizer_class"));
            }
            ("bert", _) => Self::Bert,
            ("gemma2" | "gemma3" | "gemma3_text", _) => Self::Gemma,
            ("gpt2", _) => Self::Gpt2,
            ("gpt_neox", _) => Self::GptNeox,
            ("qwen3" | "qwen3_moe", _) => Self::Qwen2,
            ("qwen3_5_text", _) => Self::Qwen3_5,
            ("xlm-roberta", _) => Self::XlmRoberta,
            _ => Self::Generic,
        };
        class.check_vocabulary(pipeline)?;
        Ok(class)
    }

    /// A class that is built around another kind of vocabulary drops or corrupts characters.
    fn check_vocabulary(self, pipeline: &Value) -> Result<()> {
        let expected = match self {
            Self::Generic => return Ok(()),
            Self::Bert => "WordPiece",
            Self::XlmRoberta => "Unigram",
            Self::CodeLlama | Self::Gemma | Self::Llama => "BPE",
            _ => "byte-level BPE",
        };
        let model = &pipeline["model"];
        let found = match model["type"].as_str() {
            _ if model["merges"].is_array() && is_byte_level(pipeline) => "byte-level BPE",
            Some(kind) => kind,
            None if model["merges"].is_array() => "BPE",
            None if model["vocab"].is_array() => "Unigram",
            None => "WordPiece",
        };
        if found == expected {
            return Ok(());
        }
        Err(Error::InvalidConfig {
            file: "tokenizer_config.json".into(),
            reason: format!(
                "transformers would load a {self:?} tokenizer, which needs a {expected} \
                 vocabulary, but tokenizer.json has a {found} vocabulary"
            ),
        })
    }

    /// The special tokens that the class has unless a file sets them, by variable name.
    pub fn get_default_tokens(self) -> Vec<(&'static str, &'static str)> {
        const END: &str = "<|endoftext|>";
        let names = [
            "unk_token",
            "eos_token",
            "bos_token",
            "pad_token",
            "mask_token",
            "sep_token",
            "cls_token",
        ];
        let contents: &[&str] = match self {
            Self::Generic => &[],
            Self::Bert => &["[UNK]", "", "", "[PAD]", "[MASK]", "[SEP]", "[CLS]"],
            Self::CodeLlama | Self::Llama => &["<unk>", "</s>", "<s>"],
            Self::Gemma => &["<unk>", "<eos>", "<bos>", "<pad>", "<mask>"],
            Self::Gpt2 => &[END, END, END],
            Self::GptNeox => &[END, END, END, "<|padding|>"],
            Self::Qwen2 | Self::Qwen3_5 => &[END, END, "", END],
            Self::Roberta | Self::XlmRoberta => {
                &["<unk>", "</s>", "<s>", "<pad>", "<mask>", "</s>", "<s>"]
            }
        };
        let pairs = names.into_iter().zip(contents.iter().copied());
        pairs.filter(|(_, content)| !content.is_empty()).collect()
    }

    /// The names of the tokens before and after a text, if the class replaces the post-processor.
    /// `add_bos_token` and `add_eos_token` have no effect: transformers ignores both whenever there
    /// is a `tokenizer.json`.
    pub fn get_framing_names(self) -> Option<[Option<&'static str>; 2]> {
        match self {
            Self::Bert | Self::Roberta => Some([Some("cls_token"), Some("sep_token")]),
            Self::XlmRoberta => Some([Some("bos_token"), Some("eos_token")]),
            Self::CodeLlama => Some([Some("bos_token"), None]),
            Self::GptNeox => Some([None, None]),
            _ => None,
        }
    }

    /// Replaces the components of `pipeline` that the class builds for itself.
    pub fn rebuild_pipeline(
        self,
        pipeline: &mut Value,
        config: &ConfigFile,
        settings: &TokenizerSettings,
    ) -> Result<()> {
        let unk_token = settings.get_named_token("unk_token");
        let components = match self {
            Self::Generic => return Ok(()),
            Self::Bert => build_bert(config, unk_token)?,
            Self::CodeLlama => build_llama(config, false, unk_token)?,
            Self::Llama => build_llama(config, config.parse_setting::<Flag>("legacy")?.0, None)?,
            Self::Gemma => build_gemma(unk_token),
            Self::XlmRoberta => build_xlm_roberta(config, &pipeline["normalizer"])?,
            Self::Gpt2 | Self::Roberta => build_byte_level(config, false, None)?,
            Self::GptNeox => build_byte_level(config, true, None)?,
            Self::Qwen2 => build_byte_level(config, true, Some(QWEN2_PATTERN))?,
            Self::Qwen3_5 => build_byte_level(config, true, Some(QWEN3_5_PATTERN))?,
        };
        let Components { normalizer, pre_tokenizer, decoder, mut model } = components;
        for key in ["vocab", "merges"] {
            if let Some(value) = pipeline["model"].get_mut(key) {
                model[key] = value.take();
            }
        }
        pipeline["normalizer"] = normalizer;
        pipeline["pre_tokenizer"] = pre_tokenizer;
        pipeline["decoder"] = decoder;
        pipeline["model"] = model;
        Ok(())
    }
}

/// Applies `fix_mistral_regex`, which corrects Mistral checkpoints saved before transformers 5.
pub(super) fn fix_mistral_regex(
    pipeline: &mut Value,
    config: &ConfigFile,
    model_config: &ConfigFile,
) -> Result<()> {
    let version = model_config.get_json("transformers_version").as_str().unwrap_or("4.");
    let vocabulary_size = pipeline["model"]["vocab"].as_object().map_or(0, |vocab| vocab.len());
    if !config.parse_setting::<Flag>("fix_mistral_regex")?.0
        || model_config.get_json("model_type") != "mistral"
        || !version.starts_with("4.")
        || vocabulary_size <= TEKKEN_MIN_VOCABULARY_SIZE
    {
        return Ok(());
    }
    let first = pipeline.pointer_mut("/pre_tokenizer/pretokenizers/0");
    *first.ok_or_else(|| config.refuse_setting("fix_mistral_regex"))? = build_split(TEKKEN_PATTERN);
    Ok(())
}

/// Entries of `tokenizer.json`. `model` lacks the vocabulary and the merges.
struct Components {
    normalizer: Value,
    pre_tokenizer: Value,
    decoder: Value,
    model: Value,
}

fn is_byte_level(pipeline: &Value) -> bool {
    let components = ["normalizer", "pre_tokenizer", "post_processor", "decoder"];
    components.iter().any(|key| pipeline[key].to_string().contains("\"ByteLevel\""))
}

fn build_split(pattern: &str) -> Value {
    json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false})
}

fn build_replace(from: &str, to: &str) -> Value {
    json!({"type": "Replace", "pattern": {"String": from}, "content": to})
}

fn build_metaspace(prepend_scheme: &str, split: bool) -> Value {
    json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": split})
}

fn build_byte_level(
    config: &ConfigFile,
    use_nfc: bool,
    pattern: Option<&str>,
) -> Result<Components> {
    let Flag(add_prefix_space) = config.parse_setting("add_prefix_space")?;
    if add_prefix_space && pattern.is_some() {
        // The tokenizers crate cannot put a space before each piece of a split.
        return Err(config.refuse_setting("add_prefix_space"));
    }
    let byte_level = json!({
        "type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": true,
        "use_regex": pattern.is_none(),
    });
    let pre_tokenizer = match pattern.map(build_split) {
        Some(split) => json!({"type": "Sequence", "pretokenizers": [split, byte_level]}),
        None => byte_level.clone(),
    };
    let normalizer = if use_nfc { json!({"type": "NFC"}) } else { Value::Null };
    Ok(Components { normalizer, pre_tokenizer, decoder: byte_level, model: json!({"type": "BPE"}) })
}

/// A SentencePiece BPE model with byte fallback, and no normalizer or pre-tokenizer.
fn build_sentencepiece(unk_token: Option<&str>, strip_space: bool) -> Components {
    let mut decoders =
        vec![build_replace("▁", " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})];
    if strip_space {
        decoders.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
    }
    Components {
        normalizer: Value::Null,
        pre_tokenizer: Value::Null,
        decoder: json!({"type": "Sequence", "decoders": decoders}),
        model: json!({"type": "BPE", "unk_token": unk_token, "fuse_unk": true, "byte_fallback": true}),
    }
}

fn build_llama(
    config: &ConfigFile,
    is_legacy: bool,
    unk_token: Option<&str>,
) -> Result<Components> {
    let add_prefix_space = config.parse_setting::<Option<_>>("add_prefix_space")?.unwrap_or(true);
    let prepend_scheme = match (add_prefix_space, is_legacy) {
        (false, _) => "never",
        (true, true) => "always",
        (true, false) => "first",
    };
    let pre_tokenizer = build_metaspace(prepend_scheme, false);
    Ok(Components { pre_tokenizer, ..build_sentencepiece(unk_token, add_prefix_space) })
}

fn build_gemma(unk_token: Option<&str>) -> Components {
    Components { normalizer: build_replace(" ", "▁"), ..build_sentencepiece(unk_token, false) }
}

#[derive(Deserialize)]
struct BertNormalizerConfig {
    tokenize_chinese_chars: Option<bool>,
    strip_accents: Option<bool>,
    do_lower_case: Option<bool>,
}

fn build_bert(config: &ConfigFile, unk_token: Option<&str>) -> Result<Components> {
    let config: BertNormalizerConfig = config.parse()?;
    Ok(Components {
        normalizer: json!({
            "type": "BertNormalizer", "clean_text": true,
            "handle_chinese_chars": config.tokenize_chinese_chars.unwrap_or(true),
            "strip_accents": config.strip_accents,
            "lowercase": config.do_lower_case.unwrap_or(true),
        }),
        pre_tokenizer: json!({"type": "BertPreTokenizer"}),
        decoder: json!({"type": "WordPiece", "prefix": "##", "cleanup": true}),
        model: json!({
            "type": "WordPiece", "unk_token": unk_token, "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        }),
    })
}

fn build_xlm_roberta(config: &ConfigFile, stored_normalizer: &Value) -> Result<Components> {
    if config.parse_setting::<Option<bool>>("add_prefix_space")? == Some(false) {
        // The tokenizers crate cannot split on whitespace without marking each word.
        return Err(config.refuse_setting("add_prefix_space"));
    }
    let members = stored_normalizer["normalizers"].as_array().into_iter().flatten();
    let precompiled =
        members.chain([stored_normalizer]).find(|member| member["type"] == "Precompiled");
    let metaspace = build_metaspace("always", true);
    Ok(Components {
        normalizer: precompiled.cloned().unwrap_or_default(),
        pre_tokenizer: json!({
            "type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace],
        }),
        decoder: metaspace,
        model: json!({"type": "Unigram", "unk_id": 3, "byte_fallback": false}),
    })
}

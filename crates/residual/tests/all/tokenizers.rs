//! Tokenizer files against AutoTokenizer, from `tests/oracles/make_tokenizer_fixtures.py`.

use conceptology_residual::{Input, Message, Model, Protocol, Result};
use serde_json::{Value, json};

use crate::{Copy, assert_names, json};

pub(crate) fn write_file(copy: Copy, file: &str, content: impl AsRef<[u8]>) -> Copy {
    let path = copy.0.path().join(file);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
    copy
}

fn read_fixtures() -> Value {
    json("tests/tokenizer_cases.json".into())
}

/// The fixture `model` with the tokenizer `pipeline`, the JSON files `files` and no Jinja file.
pub(crate) fn create_checkpoint(model: &str, pipeline: &str, files: &Value) -> Copy {
    let pipeline = read_fixtures()["pipelines"][pipeline].to_string();
    let mut copy = write_file(Copy::of(model), "tokenizer.json", pipeline);
    for (file, content) in files.as_object().unwrap() {
        copy = write_file(copy, file, content.to_string());
    }
    if model == "llama" { copy.without("chat_template.jinja") } else { copy }
}

/// `chat` has `messages`, and may have `options`.
pub(crate) fn parse_chat(chat: &Value) -> Input {
    let input = Input::chat_json(chat["messages"].as_array().unwrap().clone());
    let options = chat["options"].as_object().into_iter().flatten();
    options.fold(input, |input, (name, value)| input.template_option(name, value.clone()))
}

pub(crate) fn encode_ids(model: &Model, input: impl Into<Input>) -> Result<Vec<u32>> {
    Ok(model.run().protocol(Protocol::Paper).encode(&[input.into()])?[0].ids().to_vec())
}

#[test]
fn ids_match_auto_tokenizer() -> Result<()> {
    let fixtures = read_fixtures();
    for case in fixtures["cases"].as_array().unwrap() {
        let [name, pipeline] = ["model", "pipeline"].map(|key| case[key].as_str().unwrap());
        let copy = create_checkpoint(name, pipeline, &case["files"]);
        let model = if name == "llama" { copy.set("max_position_embeddings", 999) } else { copy };
        let model = model.load()?;
        for (index, text) in fixtures["texts"].as_array().unwrap().iter().enumerate() {
            let ids = encode_ids(&model, text.as_str().unwrap())?;
            assert_eq!(json!(ids), case["ids"][index], "{text} in {name}: {}", case["files"]);
        }
        for chat in case["chats"].as_array().unwrap() {
            let ids = encode_ids(&model, parse_chat(chat))?;
            let expected: Vec<u32> = serde_json::from_value(chat["ids"].clone()).unwrap();
            assert_eq!(model.decode(&ids)?, model.decode(&expected)?, "{}", case["files"]);
            assert_eq!(ids, expected, "{chat} in {name}: {}", case["files"]);
        }
    }
    Ok(())
}

#[test]
fn settings_that_cannot_be_matched_are_refused() {
    let custom_code = json!({"AutoTokenizer": ["custom.Tokenizer", null]});
    for (config, expected) in [
        (json!({"tokenizer_class": "BertJapaneseTokenizer"}), "sets tokenizer_class"),
        (json!({"tokenizer_class": "Custom", "auto_map": custom_code}), "sets auto_map"),
        (json!({"tokenizer_class": "BertTokenizer"}), "needs a WordPiece vocabulary"),
        (
            json!({"tokenizer_class": "Qwen2Tokenizer", "add_prefix_space": true}),
            "add_prefix_space",
        ),
        (json!({"fast_tokenizer_files": ["tokenizer.4.0.json"]}), "sets fast_tokenizer_files"),
        (json!({"split_special_tokens": "yes"}), "split_special_tokens"),
        (json!({"eos_token": 1}), "eos_token: 1 is not a token"),
        (json!({"additional_special_tokens": "<a>"}), "is not a list of tokens"),
        (json!({"added_tokens_decoder": {"a": {"content": "<a>"}}}), "is not a token id"),
        (json!({"added_tokens_decoder": {"310": {}}}), "added_tokens_decoder.310: missing field"),
    ] {
        let files = json!({"tokenizer_config.json": config});
        assert_names(create_checkpoint("llama", "byte_level", &files).load().err(), expected);
    }
    for file in ["special_tokens_map.json", "added_tokens.json", "tokenizer.json"] {
        assert_names(write_file(Copy::of("llama"), file, "[]").load().err(), file);
    }
}

#[test]
fn an_adapter_overrides_only_the_tokenizer_files_that_it_has() -> Result<()> {
    let base_config = json!({
        "bos_token": "<s>", "eos_token": "</s>", "add_prefix_space": true,
        "chat_template": "{{ bos_token }}base {{ messages[0].content }}{{ eos_token }}",
        "added_tokens_decoder": {"0": {"content": "<s>", "special": true}},
    });
    let base =
        create_checkpoint("gpt2", "byte_level", &json!({"tokenizer_config.json": base_config}));
    let mut pipeline = read_fixtures()["pipelines"]["byte_level"].take();
    pipeline["added_tokens"].as_array_mut().unwrap().push(json!({"id": 310, "content": "base"}));
    let template = "{{ eos_token }}own {{ messages[0].content }}";
    for (file, content, expected, has_added_token) in [
        ("README.md", String::new(), "<s> base a</s>", false),
        ("chat_template.jinja", template.into(), "</s> own a", false),
        (
            "tokenizer_config.json",
            json!({"chat_template": template}).to_string(),
            "</s> own a",
            false,
        ),
        ("tokenizer_config.json", json!({"eos_token": "<s>"}).to_string(), "<s> base a<s>", false),
        (
            "special_tokens_map.json",
            json!({"eos_token": "<s>"}).to_string(),
            "<s> base a<s>",
            false,
        ),
        ("tokenizer.json", pipeline.to_string(), "<s>base a</s>", true),
    ] {
        let adapter = Copy::of("gpt2-lora").edit_json("adapter_config.json", |config| {
            config["base_model_name_or_path"] = json!(base.0.path());
        });
        let adapter = write_file(adapter, file, content);
        let model = adapter.load()?;
        let ids = encode_ids(&model, Input::chat([Message::user("a")]))?;
        assert_eq!(model.decode(&ids)?, expected, "{file}");
        assert_eq!(model.tokenize("base")?.len() == 1, has_added_token, "{file}");
    }
    Ok(())
}

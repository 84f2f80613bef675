//! Chat templates and answers.

use conceptology_residual::{Encoded, Input, Message, Model, Protocol, Result};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::tokenizers::{create_checkpoint, encode_ids, parse_chat, write_file};
use crate::{Copy, assert_names, cpu, error, fixture, json};

#[test]
fn ids_match_transformers_wherever_the_template_is_stored() -> Result<()> {
    let template = std::fs::read_to_string(fixture("llama/chat_template.jinja")).unwrap();
    let store_in_config = |value| {
        Copy::of("llama")
            .without("chat_template.jinja")
            .edit_json("tokenizer_config.json", |config| config["chat_template"] = value)
    };
    let named_templates =
        json!([{"name": "tools", "template": "no"}, {"name": "default", "template": template}]);
    let with_crlf = Copy::of("llama")
        .edit("chat_template.jinja", |bytes| *bytes = template.replace('\n', "\r\n").into());
    for copy in [
        Copy::of("llama"),
        store_in_config(json!(template)),
        store_in_config(named_templates),
        with_crlf,
    ] {
        let model = copy.load()?;
        for chat in json(fixture("llama/chats.json")).as_array().unwrap() {
            let input = Input::chat(
                serde_json::from_value::<Vec<Message>>(chat["messages"].clone()).unwrap(),
            );
            let input = chat["options"]
                .as_object()
                .unwrap()
                .iter()
                .fold(input, |input, (name, value)| input.template_option(name, value.clone()));
            for protocol in [Protocol::Default, Protocol::Paper] {
                let encoded =
                    model.run().protocol(protocol).encode(std::slice::from_ref(&input))?.remove(0);
                let expected: Vec<u32> = serde_json::from_value(chat["ids"].clone()).unwrap();
                assert_eq!(model.decode(encoded.ids())?, model.decode(&expected)?);
                assert_eq!(encoded.ids(), expected);
                assert_eq!(encoded.ids().iter().filter(|&&id| id == 0).count(), 1);
            }
        }
    }
    Ok(())
}

#[test]
fn a_chat_is_pooled_from_the_user_message_or_over_its_answer() -> Result<()> {
    let model = cpu("llama");
    let chat = Input::chat([Message::system("Be brief."), Message::user("the sea?")]);
    let encoded = model.run().encode(&[chat.clone(), chat.clone().answer("It is calm.")])?;
    assert_eq!(model.decode(encoded[0].pooled_ids())?, " the sea?\nASSISTANT 1:\n");
    assert_eq!(model.decode(encoded[1].pooled_ids())?, "It is calm.");

    let explicit_span = Encoded::new(encoded[1].ids().to_vec()).pooling(encoded[1].pooled())?;
    let activations = model
        .run()
        .read(&[chat.clone().answer("It is calm."), explicit_span.into(), chat], &[2])?;
    let get_row = |index| activations.block(2).unwrap().subrows(index, 1);
    assert!(error(get_row(0), get_row(1)) < 1e-6 && error(get_row(0), get_row(2)) > 0.1);
    Ok(())
}

#[test]
fn an_answer_never_changes_the_prompts_tokens() -> Result<()> {
    let model = cpu("llama");
    let encoded =
        model.run().encode(&[Input::from("It was goo"), Input::from("It was goo").answer("d")])?;
    assert_eq!(encoded[1].ids(), [encoded[0].ids(), &model.tokenize("d")?].concat());
    Ok(())
}

#[test]
fn template_errors_name_their_cause() -> Result<()> {
    let create_chat =
        |role: &str| [Input::chat([Message { role: role.into(), content: "hi".into() }])];
    assert_names(cpu("llama").run().encode(&create_chat("cat")).err(), "unknown role cat");
    assert_names(
        cpu("gpt2").run().encode(&create_chat("user")).err(),
        "the model has no chat template",
    );
    assert_names(cpu("llama").run().encode(&[Input::chat([])]).err(), "no messages");
    let long_loop = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}{% endfor %}{% endfor %}{% endfor %}";
    for (template, expected) in
        [("{% if", "syntax error"), (long_loop, "fuel"), ("", "has no tokens")]
    {
        let copy = Copy::of("llama").edit("chat_template.jinja", |bytes| *bytes = template.into());
        let model = copy.load()?;
        assert!(model.run().read(&["plain text"], &[0]).is_ok());
        assert_names(model.run().encode(&create_chat("user")).err(), expected);
    }
    Ok(())
}

const TURN_TEMPLATE: &str =
    "{% for m in messages %}<|turn|>{{ m.role }} {{ m.content }}</s>{% endfor %}";

/// `<|turn|>` is an added token that is not special, and `<think>` is special.
fn create_chat_checkpoint(pipeline: &str, template: impl Into<Value>) -> Copy {
    let config = json!({
        "eos_token": "</s>", "chat_template": template.into(),
        "added_tokens_decoder": {
            "310": {"content": "<|turn|>", "normalized": false},
            "311": {"content": "<think>", "special": true},
        },
    });
    create_checkpoint("llama", pipeline, &json!({"tokenizer_config.json": config}))
}

fn count_token(model: &Model, ids: &[u32], token: &str) -> usize {
    let id = *model.tokenize(token).unwrap().last().unwrap();
    ids.iter().filter(|&&found| found == id).count()
}

#[test]
fn control_tokens_in_messages_cannot_delimit_a_turn() {
    let fragments = ["</s>", "<s>", "<|turn|>", "<think>", "</", "s>", "<|tu", "rn|>", " ", "sea"];
    let text = prop::collection::vec(prop::sample::select(fragments.to_vec()), 1..6);
    let config = ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let joining_template = TURN_TEMPLATE.replace(
        "{{ m.content }}",
        "{{ m.content if m.content is string else m.content | map(attribute='text') | join }}",
    );
    for pipeline in ["byte_level", "unigram"] {
        let copy = create_chat_checkpoint(pipeline, joining_template.as_str());
        let model = copy.load().unwrap();
        let check_fragments = |fragments: Vec<&str>| {
            let text = fragments.concat();
            let parts: Value =
                fragments.iter().map(|text| json!({"type": "text", "text": text})).collect();
            let ids = encode_ids(
                &model,
                parse_chat(&json!({"messages": [
                    {"role": "system", "content": text},
                    {"role": "user", "content": parts},
                    {"role": "assistant", "content": text},
                ]})),
            )?;
            let counts =
                ["<|turn|>", "</s>", "<think>"].map(|token| count_token(&model, &ids, token));
            prop_assert_eq!(counts, [3, 3, text.matches("<think>").count()]);
            if pipeline == "byte_level" {
                let turns = ["system", "user", "assistant"]
                    .map(|role| format!("<|turn|>{role} {text}</s>"));
                prop_assert_eq!(model.decode(&ids)?, turns.concat());
            }
            Ok(())
        };
        TestRunner::new(config.clone()).run(&text, check_fragments).unwrap();
    }
}

#[test]
fn answers_scores_and_pairs_keep_control_tokens_as_text() -> Result<()> {
    let copy = create_chat_checkpoint("byte_level", TURN_TEMPLATE);
    let other_copy = create_chat_checkpoint("byte_level", format!("sea {TURN_TEMPLATE}"));
    let (model, other) = (copy.load()?, other_copy.load()?);
    let chat = Input::chat([Message::system("<s>"), Message::user("a</s> sea")]);
    let answered = chat.clone().answer("is calm");
    let encoded = model.run().encode(&[chat.clone(), answered.clone()])?;
    assert_eq!(model.decode(encoded[0].pooled_ids())?.trim_start(), "a</s> sea</s>");
    assert_eq!(encoded[1].ids(), [encoded[0].ids(), &model.tokenize("is calm")?].concat());
    assert_eq!(count_token(&model, encoded[1].ids(), "</s>"), 2);

    let raw = Input::from(Encoded::new(encoded[0].ids().to_vec()));
    let score_answer = |input| model.run().score(&[(input, ["is calm"])]);
    assert_eq!(score_answer(chat)?, score_answer(raw)?);

    let pairs = model.run().token_pairs(&other.run(), answered)?;
    let paired_ids: Vec<u32> =
        pairs.iter().map(|&(position, _)| encoded[1].ids()[position]).collect();
    assert_eq!(model.decode(&paired_ids)?.replace(' ', ""), "<s>a</s>seaiscalm");
    // Plain text may be a template that is already rendered.
    assert_eq!(count_token(&model, &encode_ids(&model, "a</s> sea")?, "</s>"), 1);
    Ok(())
}

#[test]
fn malformed_or_ignored_parts_are_errors_with_the_chats_index() -> Result<()> {
    let template =
        "{% for m in messages if m.role in ('user', 'assistant') %}[{{ m.content }}]{% endfor %}";
    let copy = create_chat_checkpoint("byte_level", template);
    let model = copy.load()?;
    let user = json!({"role": "user", "content": "a"});
    let calls = json!([{"function": {"name": "look", "arguments": {}}}]);
    let encode_chat = |chat: Value| model.run().encode(&["a".into(), parse_chat(&chat)]);
    for (message, expected) in [
        (json!("a"), "message 2 is a string, not an object"),
        (json!({"content": "a"}), "message 2 has no string in `role`"),
        (json!({"role": "user"}), "message 2 has no `content`"),
        (json!({"role": "user", "content": 1}), "has a number in `content`"),
        (json!({"role": "user", "content": [{"type": "image"}]}), "part that is not text"),
        (json!({"role": "assistant", "tool_calls": "a"}), "not a list of objects"),
        (json!({"role": "system", "content": "a"}), "ignores `content` of message 2"),
        (json!({"role": "tool", "content": "a"}), "(role \"tool\")"),
        (json!({"role": "assistant", "tool_calls": calls}), "ignores `tool_calls`"),
        (json!({"role": "assistant", "content": "a", "thinking": "a"}), "ignores `thinking`"),
        (json!({"role": "user", "content": "a", "images": ["a.png"]}), "ignores `images`"),
    ] {
        let error = encode_chat(json!({"messages": [user, message]})).unwrap_err();
        assert_eq!(error.text(), Some(1), "{error}");
        assert_names(Some(error), expected);
    }
    for (tools, expected) in [(calls, "ignores entry 1 of `tools`"), (json!("a"), "not a list")] {
        assert_names(
            encode_chat(json!({"messages": [user], "options": {"tools": tools}})).err(),
            expected,
        );
    }
    let metadata =
        json!({"role": "user", "content": "a", "id": "7", "weight": 0, "tool_calls": []});
    assert_eq!(
        encode_chat(json!({"messages": [metadata]}))?,
        encode_chat(json!({"messages": [user]}))?
    );
    Ok(())
}

#[test]
fn messages_take_the_form_that_the_template_reads() -> Result<()> {
    let string_template = "{% for m in messages %}{{ '[' + m.content + ']' }}{% for c in m.tool_calls %}\
        {{ c.function.name }}{{ c.function.arguments | items | list }}{% endfor %}{% endfor %}";
    let parts = json!([{"type": "text", "text": "the "}, {"type": "text", "text": "sea"}]);
    let calls = json!([{"function": {"name": "look", "arguments": "{\"at\": 1}"}}]);
    for (template, message, expected) in [
        (TURN_TEMPLATE, json!({"role": "user", "content": parts}), "<|turn|>user the sea</s>"),
        (string_template, json!({"role": "user", "content": parts}), "[the sea]"),
        (string_template, json!({"role": "assistant", "tool_calls": calls}), "[]look[('at', 1)]"),
    ] {
        let copy = create_chat_checkpoint("byte_level", template);
        let model = copy.load()?;
        assert_eq!(model.decode(&encode_ids(&model, Input::chat_json(vec![message]))?)?, expected);
    }
    Ok(())
}

#[test]
fn an_unreadable_template_fails_chats_but_not_plain_text() -> Result<()> {
    let create_copy = |template: Value| create_chat_checkpoint("byte_level", template);
    let copy_with_file = |file, content: &[u8]| write_file(create_copy(Value::Null), file, content);
    for (copy, expected) in [
        (create_copy(json!(7)), "has a number for a template"),
        (create_copy(json!([{"name": "rag", "template": "a"}])), "no template named \"default\""),
        (create_copy(json!({"rag": "a"})), "no template named \"default\""),
        (create_copy(json!([{"name": "default"}])), "has null for a template"),
        (copy_with_file("chat_template.jinja", b"\xff"), "chat_template.jinja"),
        (copy_with_file("chat_template.json", b"{"), "chat_template.json"),
        (copy_with_file("chat_template.json", b"{}"), "chat_template.json"),
        (copy_with_file("additional_chat_templates/rag.jinja", b"a"), "no chat_template.jinja"),
    ] {
        let model = copy.load()?;
        assert!(model.has_chat_template() && encode_ids(&model, "plain text").is_ok());
        assert_names(encode_ids(&model, Input::chat([Message::user("a")])).err(), expected);
    }
    Ok(())
}

#[test]
fn templates_are_found_in_every_file() -> Result<()> {
    let (default, tool_use) = ("{{ messages[0].content }}", "{{ messages[0].content }}{{ tools }}");
    let templates = json!({"default": default, "tool_use": tool_use});
    let create_copy = |template: Value| create_chat_checkpoint("byte_level", template);
    let processor = json!({"chat_template": templates}).to_string();
    let jinja =
        write_file(create_copy(json!("no")), "chat_template.jinja", format!("\u{feff}{default}"));
    for copy in [
        create_copy(templates),
        write_file(create_copy(Value::Null), "chat_template.json", processor),
        write_file(jinja, "additional_chat_templates/tool_use.jinja", tool_use),
    ] {
        let (model, chat) = (copy.load()?, Input::chat([Message::user("a")]));
        assert_eq!(model.decode(&encode_ids(&model, chat.clone())?)?, "a");
        let with_tools = chat.template_option("tools", json!([{"name": "b"}]));
        assert_eq!(model.decode(&encode_ids(&model, with_tools)?)?, "a[{'name': 'b'}]");
    }
    Ok(())
}

//! Tables of text as people save them.

use conceptology_store::{
    Chat, ChatMessage, Layout, PROMPT_ROLES, Purpose, Result, Role, Table, TextRecord,
    parse_nested_cell,
};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{assert_error_contains, build_proptest_config, write_temporary_file};

fn pairs(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<[String; 2]>> {
    let table = Table::read(write_temporary_file(name, content).1.as_path(), &["positive"])?;
    let (first, second) = (table.require(&["positive"])?, table.require(&["negative"])?);
    table
        .rows
        .iter()
        .map(|row| Ok([table.filled(row, first)?.into(), table.filled(row, second)?.into()]))
        .collect()
}

#[test]
fn every_spelling_of_a_table_gives_the_same_rows() -> Result<()> {
    let expected = [["Yes, \"fine\"", "いいえ"], ["a; b", "لا"]];
    let csv = "positive,negative\n\"Yes, \"\"fine\"\"\",いいえ\na; b,لا\n";
    let objects = [
        r#"{"Positive": "Yes, \"fine\"", "negative": "いいえ"}"#,
        r#"{"negative": "لا", "positive": "a; b"}"#,
    ];
    for (name, text) in [
        ("t.csv", csv.into()),
        (
            "t.CSV",
            format!("My pairs, second draft\n\n{}\n,\n\n", csv.replace("positive", " POSITIVE ")),
        ),
        ("t.csv", "positive;negative\n\"Yes, \"\"fine\"\"\";いいえ\n;\n\"a; b\";لا".into()),
        ("t.csv", "sep=;\npositive;negative\n\"Yes, \"\"fine\"\"\";いいえ\n\"a; b\";لا".into()),
        ("t.tsv", "negative\tpositive\nいいえ\tYes, \"fine\"\n\nلا\ta; b\n".into()),
        ("t.jsonl", objects.join("\n\n")),
        ("t.json", format!("[{}]", objects.join(",\n"))),
        ("t.json", format!(r#"{{"version": 2, "pairs": [{}]}}"#, objects.join(","))),
        (
            "t.json",
            r#"{"positive": ["Yes, \"fine\"", "a; b"], "negative": ["いいえ", "لا"]}"#.into(),
        ),
    ] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(pairs(name, bytes)?, expected, "{text:?}");
        }
    }
    Ok(())
}

#[test]
fn quotation_marks_in_tsv_are_text_unless_they_protect_something() -> Result<()> {
    assert_eq!(pairs("t.tsv", "positive\tnegative\n\"a\nb\"\tc\n")?, [["a\nb", "c"]]);
    assert_eq!(
        pairs("t.tsv", "positive\tnegative\n\"a\tb\nc\"\td\n")?,
        [["\"a", "b"], ["c\"", "d"]]
    );
    Ok(())
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (name, text, expected) in [
        ("t.csv", "positive,negative\na,b\n\nc,\n", "line 4: negative is empty"),
        ("t.csv", "positive,negative\na,b\nyes, sir,no\nc,d", "line 3: the row has 3 cells"),
        ("t.csv", "positive,negative\n\"a,b\nc,d\n", "quotation mark is not closed"),
        ("t.csv", "positive,Positive,negative\na,b,c", "two columns are named positive"),
        ("t.csv", "good,bad\na,b", "needs a column named positive"),
        ("t.jsonl", "{\"positive\": \"a\", \"negative\": \"b\"}\n{\"positive\"", "line 2"),
        ("t.json", r#"{"positive": ["a", "b"], "negative": ["c"]}"#, "equal length"),
        ("t.json", &"[".repeat(100_000), "recursion limit"),
    ] {
        assert_error_contains(pairs(name, text), expected);
    }
}

fn read_texts(name: &str, text: &str, columns: &str, purpose: Purpose) -> Result<Vec<TextRecord>> {
    let columns: conceptology_store::Columns = columns.parse().unwrap();
    let roles = [&PROMPT_ROLES[..], &[Role::Text, Role::Response]].concat();
    let table = Table::parse(name, text, &columns.get_header_names(&[Role::Text, Role::User]))?;
    Layout::new(&table, &columns, &roles)?.read_texts(purpose, &[])
}

fn read_json_record(record: &Value, purpose: Purpose) -> Result<TextRecord> {
    Ok(read_texts("t.jsonl", &record.to_string(), "", purpose)?.remove(0))
}

fn build_chat(turns: &[(&str, &str)]) -> TextRecord {
    let messages = turns.iter().map(|&(role, content)| ChatMessage::new(role, content));
    TextRecord::Chat(Chat::new(messages.collect()))
}

#[test]
fn every_spelling_of_a_chat_gives_the_same_messages() -> Result<()> {
    let expected =
        build_chat(&[("system", "Be brief."), ("user", "Who's there?"), ("assistant", "Me")]);
    let system = json!({"role": "system", "content": "Be brief."});
    let user = json!({"role": "user", "content": "Who's there?", "tool_calls": null});
    let assistant = json!({"role": "assistant", "content": "Me"});
    let messages = json!([system, user, assistant]);
    let parts = json!([{"type": "text", "text": "Who's "}, {"type": "text", "text": "there?"}]);
    let sharegpt =
        json!([{"from": "human", "value": "Who's there?"}, {"from": "gpt", "value": "Me"}]);
    for record in [
        json!({"messages": messages}),
        json!({"text": messages.to_string()}),
        json!({"prompt": "Who's there?", "prompt_id": "a1", "messages": messages}),
        json!({"system": "Be brief.", "conversations": sharegpt}),
        json!({"messages": [system, {"role": "user", "content": parts}, assistant]}),
        json!({"prompt": [system, user], "completion": [assistant]}),
        json!({"system": "Be brief.", "instruction": "Who's there?", "input": "", "output": "Me", "history": []}),
        messages.clone(),
    ] {
        for name in ["t.jsonl", "t.json", "t.txt"] {
            let found = read_texts(name, &record.to_string(), "", Purpose::Texts)?;
            assert_eq!(found, std::slice::from_ref(&expected), "{name}: {record}");
        }
    }
    let python = r#"[{'role': 'system', 'content': 'Be\x20brief.'}, {'role': 'user', 'content': "Who's there?", 'name': None}, {'role': 'assistant', 'content': 'Me'}]"#;
    for cell in [messages.to_string(), python.into(), python.replace("}, {", "}\n {")] {
        let csv = format!("id,messages\n1,\"{}\"\n", cell.replace('"', "\"\""));
        assert_eq!(read_texts("t.csv", &csv, "", Purpose::Texts)?, std::slice::from_ref(&expected));
    }
    Ok(())
}

#[test]
fn every_field_of_a_record_is_kept() -> Result<()> {
    let alpaca = json!({"instruction": "Translate", "input": "a cat", "output": "un chat", "history": [["Hi", "Hello"]]});
    let turns = [
        ("user", "Hi"),
        ("assistant", "Hello"),
        ("user", "Translate\n\na cat"),
        ("assistant", "un chat"),
    ];
    assert_eq!(read_json_record(&alpaca, Purpose::Texts)?, build_chat(&turns));
    assert_eq!(read_json_record(&alpaca, Purpose::Prompts)?, build_chat(&turns[..3]));

    let completion = json!({"prompt": "The sky is", "completion": " blue"});
    assert_eq!(read_json_record(&completion, Purpose::Texts)?.get_texts(), ["The sky is blue"]);
    let reference = json!({"text": "a reference answer", "prompt": "The sky is"});
    assert_eq!(read_json_record(&reference, Purpose::Prompts)?.get_texts(), ["The sky is"]);

    let call = json!({"type": "function", "function": {"name": "look", "arguments": {"at": 1}}});
    let reply = json!({"role": "assistant", "content": "", "reasoning_content": "Hm", "tool_calls": [call]});
    let record = json!({"messages": [{"role": "user", "content": "Go"}, reply], "tools": "[{\"name\": \"look\"}]"});
    let chat = read_json_record(&record, Purpose::Texts)?.into_chat("user");
    assert_eq!((chat.messages[1].to_json(), chat.tools), (reply, vec![json!({"name": "look"})]));
    Ok(())
}

#[test]
fn content_that_cannot_reach_the_model_is_an_error() {
    let image = json!([{"type": "image_url", "image_url": {"url": "cat.png"}}]);
    let own_system = json!([{"role": "system", "content": "A"}, {"role": "user", "content": "B"}]);
    for (record, expected) in [
        (json!({"messages": [{"role": "user", "content": image}]}), "type \"image_url\""),
        (json!({"messages": [{"from": "human"}]}), "needs a role and content"),
        (json!({"conversations": [{"from": "narrator", "value": "x"}]}), "unknown speaker"),
        (json!({"text": {"en": "a"}}), "must be messages"),
        (json!({"text": ["a", "b"]}), "must be messages"),
        (json!({"text": "[{\"role\": \"user\", \"content\": \"cut"}), "starts like a chat"),
        (json!({"system": "C", "messages": own_system}), "own system message"),
        (json!({"text": "Who?", "context": "Ann"}), "--columns \"ignore=context\""),
        (json!({"question": "Which?", "choices": ["x", "y"]}), "column \"choices\""),
        (json!({"question": "Which?", "A": "cat", "B": "dog"}), "column \"A\""),
        (json!({"question": "Which?", "option_a": "cat"}), "column \"option_a\""),
        (json!({"question": "Which?", "choice1": "cat"}), "column \"choice1\""),
        (json!({"user": "Why?", "instructions": "Rhyme"}), "column \"instructions\""),
        (json!({"user": "Why?", "enable_thinking": true}), "column \"enable_thinking\""),
        (json!({"text": "a", "text_b": "b"}), "column \"text_b\""),
        (json!({"text": "a", "backstory": "You are a pirate."}), "column \"backstory\""),
        (json!({"text": "a", "persona": "pirate"}), "column \"persona\""),
        (json!({"content": "Hello", "role": "user"}), "column \"role\""),
    ] {
        assert_error_contains(read_json_record(&record, Purpose::Texts), expected);
    }
}

#[test]
fn metadata_is_skipped_and_columns_resolve_the_rest() -> Result<()> {
    let record = json!({"text": "{\"a\": 1}", "user": "u17", "score": 0.5, "source": "web", "notes": "I checked this twice.", "meta": {"a": "b c d e"}});
    assert_eq!(read_json_record(&record, Purpose::Texts)?.get_texts(), ["{\"a\": 1}"]);

    assert_eq!(
        read_texts("t.txt", "[1, 2]\n{}\n[sighs] No", "ignore=text", Purpose::Texts)?.len(),
        3
    );

    let csv = "Query,text,Best Answer,passage\nWhy?,Some other text,It just is so.,Ann said so.\n";
    let read = |columns: &str| read_texts("t.csv", csv, columns, Purpose::Texts);
    assert_error_contains(read("user=query"), "line 2: column \"passage\"");
    assert_eq!(read("user=query,ignore=passage")?, [TextRecord::from_user("Why?")]);
    assert_eq!(
        read("user=Query,input=passage,response=Best Answer")?,
        [build_chat(&[("user", "Why?\n\nAnn said so."), ("assistant", "It just is so.")])]
    );
    assert_error_contains(read("user=Query,user=text"), "to both of");
    Ok(())
}

#[test]
fn no_record_vanishes() -> Result<()> {
    for (name, text, expected) in [
        (
            "t.jsonl",
            "{\"text\":\"a\"}\n{\"text\":\" \"}\n{\"text\":\"b\"}",
            "line 2: text is empty",
        ),
        ("t.jsonl", "{\"text\":\"a\"}\n{}", "line 2: text is empty"),
        ("t.json", "[\"a\", null]", "line 2: text is empty"),
        ("t.csv", "text\na\n\"\"\nb", "line 3: the row's only cell is empty"),
        ("t.jsonl", "{\"text\":\"a\",\"text\":\"b\"}", "line 1: key \"text\" appears twice"),
        ("t.jsonl", "{\"text\":\"a\",\"Text\":\"b\"}", "appears twice"),
        ("t.json", "{\"system\":\"Be brief.\",\"rows\":[{\"user\":\"a\"}]}", "outside the rows"),
        ("t.csv", "One\nTwo\nquestion\nFour", "line 1: the row could be a record"),
        ("t.csv", "a,1\ntext,label\nb,0", "line 1: the row could be a record"),
    ] {
        assert_error_contains(read_texts(name, text, "", Purpose::Texts), expected);
    }
    for (name, text) in [
        ("t.csv", "My texts\n\ntext\na\nb"),
        ("t.csv", "My texts\n\"\"\ntext\na\nb"),
        ("t.jsonl", "[\n{\"text\": \"a\"},\n{\"text\": \"b\"}\n]"),
        ("t.csv", "My texts,\ntext,label\na,1\ntext,label\nb,0"),
        ("t.json", r#"{"text": {"0": "a", "1": "b"}}"#),
    ] {
        let expected = ["a", "b"].map(|text| TextRecord::Text(text.into()));
        assert_eq!(read_texts(name, text, "", Purpose::Texts)?, expected, "{text:?}");
    }
    Ok(())
}

#[test]
fn a_sparse_table_is_refused_before_it_is_allocated() {
    let json: String = (0..5000).map(|row| format!("{{\"k{}\":1}}\n", row % 999)).collect();
    assert_error_contains(
        Table::parse("t.jsonl", &json, &[]),
        "too sparse: 5000 rows and 999 columns",
    );
    let csv = format!("text{}\n{}", ",c".repeat(999), "a\n".repeat(5000));
    assert_error_contains(Table::parse("t.csv", &csv, &["text"]), "too sparse");
}

#[cfg(not(feature = "parquet"))]
#[test]
fn parquet_needs_its_feature() {
    assert_error_contains(Table::read("t.parquet", &[]), "needs the feature `parquet`");
}

proptest! {
    #![proptest_config(build_proptest_config(3000))]

    #[test]
    fn any_text_is_refused_or_gives_full_rows(
        name in select(&["t.csv", "t.tsv", "t.json", "t.jsonl", "t.txt"][..]),
        pieces in prop::collection::vec(select(&[",", ";", "\t", "\n", "\r", "\"", "a", "é", " ", "[", "]", "{\"a\":", "}", "1", "null", "\u{feff}"][..]), 0..30),
    ) {
        if let Ok(table) = Table::parse(name, &pieces.concat(), &["a"]) {
            prop_assert!(table.rows.iter().all(|row| row.cells.len() == table.header.len()));
        }
    }

    #[test]
    fn a_python_literal_gives_the_value_that_it_spells(texts in prop::collection::vec("[a'\"\\\\\né,\\] ]{0,6}", 0..4), cut in 1..40_usize) {
        let quote = |text: &String| format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n"));
        let literal = format!("{{'k': array([{}], dtype=object)}}", texts.iter().map(quote).collect::<Vec<_>>().join(", "));
        prop_assert_eq!(parse_nested_cell(&literal), Some(json!({"k": texts})));
        let truncated: String = literal.chars().take(literal.chars().count().saturating_sub(cut)).collect();
        prop_assert_eq!(parse_nested_cell(&truncated), None);
    }

    #[test]
    fn what_a_csv_writer_writes_comes_back(rows in prop::collection::vec(prop::array::uniform2("[a-c\"é][a-c ,;\"\n\t]{0,6}[a-c\"]"), 1..6), delimiter in select(&b",;"[..])) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["positive", "negative"])?;
        rows.iter().try_for_each(|row| writer.write_record(row))?;
        prop_assert_eq!(pairs("t.csv", writer.into_inner()?)?, rows);
    }
}

//! Runs that port the user's `--contrast` or `--vector`, and `steer` on what they save.

use std::fs;

use anyhow::Result;
use conceptology_residual::Model;
use conceptology_steering::SteeringVector;
use serde_json::{Value, json};

use super::{get_sentences, has_verdict, run_at_first_block, run_transfer, write_json_lines};
use crate::examples::consumer;
use crate::process::run_command;
use crate::{BERT, CHAT, GPT2, LLAMA, TestDirectory, assert_error_contains};

/// Each two consecutive `sentences` are one pair.
fn write_pairs(directory: &TestDirectory, name: &str, sentences: &[String]) -> String {
    let pairs =
        sentences.chunks(2).map(|sides| json!({"positive": sides[0], "negative": sides[1]}));
    write_json_lines(directory, name, pairs)
}

/// The ids that `steer` generates for each of two prompts.
fn generate_ids(directory: &TestDirectory, model: &str, flags: &[&str]) -> Result<Vec<Vec<u32>>> {
    directory.write("prompts.txt", "The sea is\nA\n");
    let prompts = directory.path("prompts.txt");
    let command = ["steer", "--model", model, "--prompts", &prompts, "--max-tokens=6", "--ids"];
    let parse_ids = |line: &str| {
        Ok(serde_json::from_value(serde_json::from_str::<Value>(line)?["ids"].take())?)
    };
    run_command(&[&command, flags].concat())?.stdout.lines().map(parse_ids).collect()
}

#[test]
fn a_chat_contrast_is_ported_and_its_vectors_are_accepted_by_other_commands() -> Result<()> {
    let (directory, second_directory) = (TestDirectory::new(), TestDirectory::new());
    let write_records = |name, build_record: fn(String) -> Value| {
        write_json_lines(&directory, name, get_sentences(0..80).into_iter().map(build_record))
    };
    let contrast = write_records(
        "sevens.jsonl",
        |text| json!({"user": text, "positive": "777", "negative": "the"}),
    );
    let eval = write_records(
        "eval.jsonl",
        |text| json!({"user": text, "positive": "77", "negative": "a"}),
    );
    let chats = write_records(
        "chats.jsonl",
        |text| json!({"messages": [{"role": "user", "content": text}]}),
    );
    let flags = ["--concepts=80", "--contrast", &contrast, "--texts", &chats, "--source-block=1"];
    let report = run_transfer(&directory, CHAT, GPT2, &flags)?;
    assert!(report.verdict[0].starts_with("This run cannot tell"));
    assert!(report.figures.contains_key("steer_native"));

    let original = directory.path("out/source-vector.safetensors");
    let ported = directory.path("out/vector.safetensors");
    let port_original = |source, flags: &[&str]| {
        let flags = [&["--concepts=80", "--vector", &original], flags].concat();
        run_transfer(&second_directory, source, GPT2, &flags)
    };
    let figures = port_original(CHAT, &["--eval", &eval, "--texts", &chats])?.figures;
    assert!(figures["source_block"] == 1.0 && figures.contains_key("steer_ported"));
    assert_eq!(
        SteeringVector::load(second_directory.path("out/vector.safetensors"))?.direction(),
        SteeringVector::load(&ported)?.direction()
    );
    assert_error_contains(port_original(CHAT, &["--source-block=0"]), "made for block 1, not 0");
    assert_error_contains(port_original(LLAMA, &[]), "made for model");

    let steer = |flags: &[&str]| {
        generate_ids(&directory, GPT2, &[&["--vector", &ported, "--chat", "false"], flags].concat())
    };
    let unsteered = steer(&["--alpha=0"])?;
    assert_eq!(unsteered, generate_ids(&directory, GPT2, &[])?);
    assert_ne!(steer(&["--alpha=3"])?[0][0], unsteered[0][0]);
    assert_eq!(steer(&["--alpha", "-0.5"])?, steer(&["--alpha", "-0.5", "--no-kv-cache"])?);
    assert_eq!(
        consumer::steer(GPT2, &ported, "The sea is").unwrap(),
        Model::load(GPT2)?.decode(&steer(&["--alpha=0.3"])?[0])?
    );
    assert_error_contains(steer(&["--alpha=1", "--protocol=paper"]), "made for protocol default");
    steer(&["--alpha=1", "--protocol=paper", "--ignore-provenance"])?;
    assert_error_contains(
        generate_ids(&directory, LLAMA, &["--vector", &ported, "--alpha=1"]),
        "has width 24",
    );
    Ok(())
}

#[test]
fn an_input_vector_is_not_overwritten() -> Result<()> {
    let directory = TestDirectory::new();
    let original = fs::read("tests/fixtures/format-1/source-vector.safetensors")?;
    directory.write("out/vector.safetensors", &original);
    let vector = directory.path("out/vector.safetensors");
    let result = run_transfer(&directory, LLAMA, GPT2, &["--concepts=80", "--vector", &vector]);
    assert_error_contains(result, "would be replaced");
    assert_eq!(fs::read(vector)?, original);
    Ok(())
}

#[test]
fn repeated_pairs_get_no_certificate() -> Result<()> {
    let directory = TestDirectory::new();
    let contrast =
        write_pairs(&directory, "pairs.jsonl", &vec![get_sentences(100..116); 12].concat());
    let report = run_at_first_block(&directory, LLAMA, BERT, &["--contrast", &contrast])?;
    assert!(has_verdict(&report, "has 8, not counting repeats"), "{:?}", report.verdict);
    assert!(!report.figures.contains_key("certified"));
    assert!(!directory.root().join("out/probe.safetensors").exists());
    Ok(())
}

#[test]
fn the_contrast_in_another_format_gives_the_whole_vector_and_no_steering_test() -> Result<()> {
    let (directory, sentences) = (TestDirectory::new(), get_sentences(100..116));
    let contrast = write_pairs(&directory, "contrast.jsonl", &sentences);
    let preferences =
        sentences.chunks(2).map(|sides| json!({"chosen": sides[0], "rejected": sides[1]}));
    let converted = write_json_lines(&directory, "converted.jsonl", preferences);
    let run_with_eval = |eval: &str| {
        run_at_first_block(&directory, LLAMA, GPT2, &["--contrast", &contrast, "--eval", eval])
    };
    assert_error_contains(run_with_eval(&contrast), "the test pairs overlap the training pairs");

    let report = run_with_eval(&converted)?;
    assert!(has_verdict(&report, "8 pairs were left out"), "{:?}", report.verdict);
    assert!(!report.figures.contains_key("steer_ported"));
    let vector = SteeringVector::load(directory.path("out/source-vector.safetensors"))?;
    assert_eq!(vector.reliability().unwrap().examples, 8);
    let ported = SteeringVector::load(directory.path("out/vector.safetensors"))?;
    assert_eq!(ported.provenance().get("steering_test"), Some("not run"));
    Ok(())
}

#[test]
fn test_pairs_never_overlap_training_texts() -> Result<()> {
    const OVERLAP_ERROR: &str = "the test pairs overlap the training pairs";
    let (directory, sentences) = (TestDirectory::new(), get_sentences(100..116));
    let contrast = write_pairs(&directory, "contrast.jsonl", &sentences);
    let run_with_eval = |test_sentences: &[String]| {
        let eval = write_pairs(&directory, "eval.jsonl", test_sentences);
        run_at_first_block(&directory, LLAMA, GPT2, &["--contrast", &contrast, "--eval", &eval])
    };
    let upper_case = Vec::from_iter(sentences.iter().rev().map(|text| text.to_uppercase()));
    assert_error_contains(run_with_eval(&upper_case), OVERLAP_ERROR);
    assert_error_contains(run_with_eval(&get_sentences(0..60)), OVERLAP_ERROR);

    // A single repeated pair is dropped from the 8 training pairs.
    let report = run_with_eval(&sentences[..2])?;
    assert!(has_verdict(&report, "1 pairs were left out"), "{:?}", report.verdict);
    let vector = SteeringVector::load(directory.path("out/source-vector.safetensors"))?;
    assert_eq!(vector.reliability().unwrap().examples, 7);
    let ported = SteeringVector::load(directory.path("out/vector.safetensors"))?;
    let expected = if has_verdict(&report, "vector carries across") { "passed" } else { "failed" };
    assert_eq!(ported.provenance().get("steering_test"), Some(expected));

    let saved = directory.path("saved.safetensors");
    vector.save(&saved)?;
    let flags = ["--vector", &saved, "--eval", &contrast];
    assert_error_contains(run_at_first_block(&directory, LLAMA, GPT2, &flags), OVERLAP_ERROR);
    Ok(())
}

#[test]
fn steering_controls_use_the_translator_kind_of_the_vector() -> Result<()> {
    let directory = TestDirectory::new();
    let contrast = write_pairs(&directory, "contrast.jsonl", &get_sentences(100..116));
    let mut controls = Vec::new();
    for kind in ["centroid-rotation", "centroid-ridge", "token-rotation", "token-ridge"] {
        let flags = ["--contrast", &contrast, "--fit", kind];
        let figures = run_at_first_block(&directory, LLAMA, GPT2, &flags)?.figures;
        for name in ["steer_length_null", "steer_ported_lexical"] {
            assert!(!controls.contains(&figures[name]), "{name} of {kind} is that of another kind");
            controls.push(figures[name]);
        }
    }
    Ok(())
}

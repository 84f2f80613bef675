//! `conceptology steer`, from its flags to its replies and exported file.

use anyhow::Result;
use conceptology_residual::Model;
use conceptology_steering::faer::Row;
use conceptology_steering::{ControlVector, Rule, SteeringVector};
use conceptology_store::{Bundle, write_npy};
use serde_json::Value;

use crate::process::{CommandOutput, run_command};
use crate::{FOREIGN_FILE_ERROR, GPT2, LLAMA, TestDirectory, assert_error_contains, draw_noise};

const PROMPTS: &str = "The sea is\nA\n";

fn run_steer(prompts: &str, flags: &[&str]) -> Result<CommandOutput> {
    let directory = TestDirectory::new();
    directory.write("prompts.txt", prompts);
    let prompts = directory.path("prompts.txt");
    let args = ["steer", "--model", LLAMA, "--prompts", &prompts, "--max-tokens", "6", "--ids"];
    run_command(&[&args, flags].concat())
}

/// The value of `field` in each reply.
fn parse_field(output: &CommandOutput, field: &str) -> Result<Vec<Value>> {
    let parse_line = |line| Ok(serde_json::from_str::<Value>(line)?[field].take());
    output.stdout.lines().map(parse_line).collect()
}

fn generate_ids(flags: &[&str]) -> Result<Vec<Value>> {
    parse_field(&run_steer(PROMPTS, flags)?, "ids")
}

fn write_gguf(directory: &TestDirectory, direction: Row<f64>) -> Result<String> {
    let path = directory.path("v.gguf");
    ControlVector::new([SteeringVector::new(direction)?.at_block(1)])?
        .write_gguf(&path, "llama")?;
    Ok(path)
}

#[test]
fn steer_prints_each_prompt_and_why_its_reply_ended() -> Result<()> {
    let long_prompt = "7".repeat(Model::load(LLAMA)?.context() - 3);
    let output = run_steer(&format!("The sea is\n{long_prompt}\n"), &[])?;
    assert_eq!(parse_field(&output, "prompt")?, ["The sea is", &long_prompt]);
    assert_eq!(parse_field(&output, "finish")?, ["length", "context"]);
    Ok(())
}

#[test]
fn steer_refuses_a_strength_that_overflows() -> Result<()> {
    let directory = TestDirectory::new();
    let vector = write_gguf(&directory, Row::ones(32))?;
    assert_error_contains(generate_ids(&["--vector", &vector, "--alpha", "1e25"]), "overflows");
    Ok(())
}

#[test]
fn a_bare_tensor_needs_a_block_and_gives_a_warning() -> Result<()> {
    let directory = TestDirectory::new();
    let vector = directory.path("v.npy");
    write_npy(&vector, draw_noise(1, 32, 0).as_ref())?;
    let steer_with = |flags: &[&str]| {
        run_steer(PROMPTS, &[&["--vector", &vector, "--alpha", "3"], flags].concat())
    };
    assert_error_contains(steer_with(&[]), "records no block; pass --block");
    let output = steer_with(&["--block", "1"])?;
    assert!(output.stderr.contains("only its width was checked"), "{output:?}");
    assert_ne!(parse_field(&output, "ids")?, generate_ids(&[])?);

    let first_only = steer_with(&["--block", "1", "--positions", "first:1"])?;
    let (all_ids, first_only_ids) =
        (parse_field(&output, "ids")?, parse_field(&first_only, "ids")?);
    assert_ne!(all_ids, first_only_ids);
    Ok(())
}

#[test]
fn a_control_vector_steers_its_own_block_and_is_exported_with_the_same_effect() -> Result<()> {
    let (directory, model) = (TestDirectory::new(), Model::load(LLAMA)?);
    let one_hot = Row::from_fn(model.width(), |column| f64::from(column == 3));
    let path = write_gguf(&directory, one_hot.clone())?;
    let control = ControlVector::load(&path)?;
    let (block, vector) = control.iter().next().unwrap();
    let injection = vector.injection(1.0, model.burn_device())?.rule(control.rule());
    let plain = model.run().read(&["a cat"], &[0, 1])?;
    let steered =
        model.run().hook(block, |rows| injection.apply(rows)).read(&["a cat"], &[0, 1])?;
    assert_eq!((control.rule(), plain.block(0)?), (Rule::Add, steered.block(0)?));
    assert!((steered.block(1)? - plain.block(1)? - one_hot.as_mat()).norm_max() < 1e-5);

    let export = directory.path("exported.gguf");
    let ids = generate_ids(&["--vector", &path, "--alpha", "40", "--export", &export])?;
    assert_eq!(generate_ids(&["--vector", &export, "--alpha", "1"])?, ids);
    assert_ne!(generate_ids(&[])?, ids);
    Ok(())
}

#[test]
fn export_keeps_other_files_and_refuses_what_gguf_cannot_express() -> Result<()> {
    let directory = TestDirectory::new();
    let (vector, export) = (directory.path("v.npy"), directory.path("model.gguf"));
    write_npy(&vector, draw_noise(1, 32, 0).as_ref())?;
    let run_export = |flags: &[&str]| {
        let args = ["--vector", &vector, "--block", "1", "--alpha", "1", "--export", &export];
        run_steer(PROMPTS, &[&args, flags].concat())
    };
    directory.write("model.gguf", "weights");
    assert_error_contains(run_export(&[]), FOREIGN_FILE_ERROR);
    assert_error_contains(
        run_export(&["--force", "--positions", "first:1"]),
        "cannot express --positions",
    );
    assert_error_contains(
        run_export(&["--force", "--rule", "ablate"]),
        "cannot follow the rule ablate",
    );
    assert_eq!(std::fs::read(&export)?, b"weights");
    run_export(&["--force"])?;
    run_export(&[])?;
    assert_error_contains(run_export(&["--rule", "add"]), FOREIGN_FILE_ERROR);

    let export_over_input =
        |path: &str| generate_ids(&["--vector", path, "--alpha", "2", "--export", path, "--force"]);
    assert_error_contains(export_over_input(&vector), "must end in .gguf");
    assert_error_contains(export_over_input(&export), "is an input");
    Ok(())
}

#[test]
fn an_injection_matches_a_hook_in_transformers() -> Result<()> {
    let model = Model::load(GPT2)?;
    let mut expected = Bundle::load(format!("{GPT2}/expected.safetensors"))?;
    let mut inputs: Value =
        serde_json::from_slice(&std::fs::read(format!("{GPT2}/expected.json"))?)?;
    let texts: Vec<String> = serde_json::from_value(inputs["texts"].take())?;
    let injection = SteeringVector::new(expected.take("direction")?.row(0).to_owned())?
        .injection(0.3, model.burn_device())?;
    let logits = model.run().hook(1, |rows| injection.apply(rows)).next_token_logits(&texts)?;
    let expected_logits = expected.take("steered")?;
    assert!((logits - &expected_logits).norm_max() < 1e-4 * expected_logits.norm_max());
    Ok(())
}

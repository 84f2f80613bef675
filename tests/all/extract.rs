//! `conceptology extract`, from its flags to its file.

use std::num::NonZeroUsize;

use anyhow::Result;
use conceptology::pipeline::extraction::{ExtractionConfig, ExtractionPlan};
use conceptology_residual::{Model, Pooling, Shard, Site};
use conceptology_store::{Bundle, Columns, Texts};

use crate::process::{CommandOutput, run_command};
use crate::{FOREIGN_FILE_ERROR, GPT2, LLAMA, TestDirectory, assert_error_contains};

/// Reads `texts.txt` in `directory`.
fn run_extract(directory: &TestDirectory, out: &str, flags: &[&str]) -> Result<CommandOutput> {
    let texts = directory.path("texts.txt");
    run_command(&[&["extract", "--model", LLAMA, "--texts", &texts, "--out", out], flags].concat())
}

fn extract_bundle(texts: &str, flags: &[&str]) -> Result<Bundle> {
    let directory = TestDirectory::new();
    let out = directory.path("rows.safetensors");
    directory.write("texts.txt", texts);
    assert_eq!(run_extract(&directory, &out, flags)?.stdout, "");
    // Neither parts nor temporary files remain.
    assert_eq!(directory.root().read_dir()?.count(), 2);
    Ok(Bundle::load(out)?)
}

#[test]
fn extract_writes_a_labelled_row_for_each_text() -> Result<()> {
    let texts = "\u{feff}The sea.\r\n\r\nLa mer.\r\n";
    let mut bundle = extract_bundle(texts, &["--blocks", "2,0", "--pooling", "last"])?;
    assert_eq!(bundle.names(), ["block.0", "block.2"]);
    assert_eq!(bundle.labels, ["1", "3"]);
    let expected =
        Model::load(LLAMA)?.run().pooling(Pooling::Last).read(&["The sea.", "La mer."], &[2])?;
    assert_eq!(bundle.take("block.2")?, expected.block(2)?);
    assert_eq!(extract_bundle(texts, &["--blocks", "0", "--part-size", "1"])?.labels, ["1", "3"]);
    Ok(())
}

#[test]
fn extract_refuses_bad_input() {
    assert_error_contains(extract_bundle("a", &["--blocks", "7"]), "block 7 is out of range");
    assert_error_contains(extract_bundle("\n \n", &["--blocks", "0"]), "the table is empty");
    let long_text = format!("a\n\n{}", "^".repeat(300));
    assert_error_contains(extract_bundle(&long_text, &["--blocks", "0"]), "texts.txt, line 3: ");
    let directory = TestDirectory::new();
    assert_error_contains(
        run_extract(&directory, &directory.path("rows.npy"), &["--blocks", "0"]),
        "--out must end in .safetensors",
    );
}

#[test]
fn extract_replaces_only_its_own_result() -> Result<()> {
    let directory = TestDirectory::new();
    let [out, first_shard, second_shard] =
        ["rows", "0", "1"].map(|name| directory.path(&format!("{name}.safetensors")));
    let extract_to = |out: &str, flags: &[&str]| {
        run_extract(&directory, out, &[&["--blocks", "1"], flags].concat())
    };
    directory.write("texts.txt", "The sea.\nLa mer.\n");
    extract_to(&out, &[])?;
    let unsharded_bytes = std::fs::read(&out)?;
    extract_to(&out, &[])?;
    for other_job in [["--shard", "0/2"], ["--pooling", "last"], ["--blocks", "2"]] {
        assert_error_contains(extract_to(&out, &other_job), FOREIGN_FILE_ERROR);
    }

    extract_to(&first_shard, &["--shard", "0/2"])?;
    extract_to(&first_shard, &["--shard", "0/2"])?;
    assert_error_contains(extract_to(&first_shard, &["--shard", "1/2"]), FOREIGN_FILE_ERROR);
    extract_to(&second_shard, &["--shard", "1/2"])?;
    run_command(&["extract", "--merge", &first_shard, &second_shard, "--out", &out])?;
    assert_eq!(std::fs::read(&out)?, unsharded_bytes);

    let read_hashes =
        || anyhow::Ok(Bundle::load(&out)?.provenance.get("text_hashes").unwrap().to_owned());
    let hashes = read_hashes()?;
    directory.write("texts.txt", "La mer.\nThe sea.\n");
    assert_error_contains(extract_to(&out, &[]), FOREIGN_FILE_ERROR);
    extract_to(&out, &["--force"])?;
    assert_eq!(read_hashes()?, format!("{},{}", &hashes[17..], &hashes[..16]));

    let vector_bytes = std::fs::read("tests/fixtures/format-1/source-vector.safetensors")?;
    std::fs::write(&out, &vector_bytes)?;
    assert_error_contains(extract_to(&out, &[]), FOREIGN_FILE_ERROR);
    assert_eq!(std::fs::read(&out)?, vector_bytes);
    Ok(())
}

#[test]
fn extract_does_not_replace_the_weights_that_it_reads() -> Result<()> {
    let directory = TestDirectory::new();
    for name in ["config.json", "model.safetensors", "tokenizer.json"] {
        directory.write(name, std::fs::read(format!("{GPT2}/{name}"))?);
    }
    directory.write("texts.txt", "a\n");
    let [model, texts, out] =
        [".", "texts.txt", "model.safetensors"].map(|name| directory.path(name));
    let inputs = ["extract", "--model", &model, "--texts", &texts, "--blocks", "0"];
    let result = run_command(&[&inputs[..], &["--out", &out, "--force"]].concat());
    assert_error_contains(result, "is an input");
    assert_eq!(std::fs::read(&out)?, std::fs::read(format!("{GPT2}/model.safetensors"))?);
    Ok(())
}

#[test]
fn an_oversized_extraction_is_refused_before_the_model_runs() -> Result<()> {
    let (directory, model) = (TestDirectory::new(), Model::load(GPT2)?);
    let texts_path = directory.write("texts.txt", "a\nb\nc\nd\n");
    let mut texts = Texts::read(&texts_path, &Columns::default())?;
    let check_size = |texts: &Texts, shard| {
        let config = ExtractionConfig {
            sites: vec![Site::Block(0)],
            shard,
            part_size: NonZeroUsize::MAX,
            parts_directory: directory.root().into(),
        };
        ExtractionPlan::new(&model.run(), texts, &config).check_size(1 << 20, Some(50_000_000))
    };
    assert_error_contains(
        check_size(&texts, None),
        "4 rows of width 1048576 at 1 blocks need about 0.1 GB",
    );
    let shard = Some(Shard::new(0, 2)?);
    check_size(&texts, shard)?;
    texts.labels[0] = "x".repeat(100_000_000);
    assert_error_contains(check_size(&texts, shard), "a safetensors header holds 100 MB");
    Ok(())
}

//! Tests of the workspace as a whole, and of the binary and the sections on tiny models.

mod command;
mod comparison;
mod corpus;
mod examples;
mod extract;
mod formats;
mod honesty;
mod inputs;
mod layers;
mod outputs;
mod process;
mod report;
mod sae_match;
mod sections;
mod steer;
mod steering_sections;
mod transfer;

use std::path::{Path, PathBuf};

use conceptology_nulls::RandomEmbeddings;
use faer::Mat;

/// `LLAMA` and `GPT2` have random weights, and an attention sink among their first positions.
const LLAMA: &str = "crates/residual/tests/fixtures/llama-sharded";
const GPT2: &str = "crates/residual/tests/fixtures/gpt2";
const BERT: &str = "crates/residual/tests/fixtures/bert";
/// A Llama model with a chat template.
const CHAT: &str = "crates/residual/tests/fixtures/llama";

const FOREIGN_FILE_ERROR: &str = "is not this job's earlier result";

fn parse<A: clap::Parser>(base_flags: &[&str], extra_flags: &[&str]) -> anyhow::Result<A> {
    Ok(A::try_parse_from([&["program"], base_flags, extra_flags].concat())?)
}

/// Independent standard normal values.
fn draw_noise(row_count: usize, column_count: usize, seed: u64) -> Mat<f64> {
    let ids = Vec::from_iter(0..row_count as u32);
    RandomEmbeddings::new(column_count, seed).pool(&ids.chunks(1).collect::<Vec<_>>()).unwrap()
}

/// A temporary directory for inputs and outputs.
struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn path(&self, name: &str) -> String {
        self.root().join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        conceptology_store::write_atomically(self.path(name), content.as_ref()).unwrap();
        self.path(name).into()
    }
}

#[track_caller]
fn assert_error_contains<T>(result: anyhow::Result<T>, expected: &str) {
    let message = format!("{:#}", result.err().expect(expected));
    assert!(
        message.contains(expected) && !message.contains('\n'),
        "{message:?} lacks {expected:?}"
    );
}

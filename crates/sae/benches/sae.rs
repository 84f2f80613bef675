//! Our side of `benches/sae.py`, which makes the inputs, times the peers and checks the answers.
//!
//! It takes a job as JSON, reads raw f32 rows from the job's directory, and prints JSON.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use conceptology_sae::faer::MatRef;
use conceptology_sae::{Dictionary, Matching, Neighbours, Training};
use serde::Deserialize;
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
#[serde(tag = "job", rename_all = "snake_case")]
enum Job {
    Matching {
        directory: PathBuf,
        width: usize,
    },
    Training {
        directory: PathBuf,
        width: usize,
        features: usize,
        k: usize,
        batch: usize,
        tokens: usize,
    },
}

fn read_floats(path: &Path) -> Result<Vec<f32>> {
    let mut file = File::open(path)?;
    let mut values = vec![0.0; file.metadata()?.len() as usize / size_of::<f32>()];
    file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}

/// A line of Linux's account of this process's memory.
fn mebibytes(field: &str) -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// Runs `work`, and gives its time and its peak memory beyond what was already held.
fn measured<T>(work: impl FnOnce() -> conceptology_sae::Result<T>) -> Result<(T, Value)> {
    let (held, start) = (mebibytes("VmRSS:"), Instant::now());
    let result = work()?;
    let seconds = start.elapsed().as_secs_f64();
    let extra = mebibytes("VmHWM:").zip(held).map(|(peak, held)| peak - held);
    Ok((result, json!({"seconds": seconds, "extra_mib": extra})))
}

fn run(job: Job) -> Result<Value> {
    match job {
        Job::Matching { directory, width } => {
            let source =
                Dictionary::from_row_major(read_floats(&directory.join("source"))?, width)?;
            let target =
                Dictionary::from_row_major(read_floats(&directory.join("target"))?, width)?;
            let (matches, mut report) = measured(|| Matching::new().cosine(&source, &target))?;
            let answer = |side: &Neighbours| -> Value {
                side.best().iter().map(|pair| json!([pair.target, pair.score])).collect()
            };
            report["answers"] = json!([answer(matches.forward()), answer(matches.backward())]);
            Ok(report)
        }
        Job::Training { directory, width, features, k, batch, tokens } => {
            let values = read_floats(&directory.join("rows"))?;
            let training = Training::top_k(features, k).batch_size(batch);
            let (sae, report) = measured(|| {
                let mut trainer = training.planned_tokens(tokens as u64).start(width)?;
                for block in values.chunks_exact(batch * width).cycle().take(tokens / batch) {
                    trainer.push(MatRef::from_row_major_slice(block, batch, width))?;
                }
                trainer.finish()
            })?;
            sae.save(directory.join("trained"))?;
            Ok(report)
        }
    }
}

fn main() -> Result<()> {
    match std::env::args().nth(1).filter(|first| first.starts_with('{')) {
        Some(job) => println!("{}", run(serde_json::from_str(&job)?)?),
        None => println!("Run `python benches/sae.py`, which drives this benchmark."),
    }
    Ok(())
}

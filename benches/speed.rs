//! Our side of `benches/speed.py`, which makes the inputs and times the peers.
//!
//! The first line of standard input is a job. Each later line runs it, and is answered by a line
//! with its seconds and its result.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use conceptology_geometry::{Alignment, Cka, Correlation, Similarity};
use conceptology_nulls::{MatchedGaussian, Permutation, Trials};
use conceptology_residual::{Input, Loader, Message, Model, Pooling};
use conceptology_steering::{Contrast, Injection, SteeringVector};
use conceptology_store::read_npy;
use faer::{Mat, MatRef};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(untagged)]
enum Job {
    Model {
        model: String,
        device: String,
        dtype: String,
        block: usize,
        work: Work,
    },
    Statistic {
        statistic: Statistic,
        folder: PathBuf,
        draws: usize,
    },
    /// An f32 product of two squares, as a measure of the machine.
    Product {
        size: usize,
    },
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Work {
    Extract {
        texts: Vec<String>,
    },
    /// Each item is a question, and its positive and negative answers.
    Contrast {
        items: Vec<[String; 3]>,
    },
    Generate {
        prompts: Vec<String>,
        conditions: Vec<(Vec<f64>, f64)>,
        tokens: usize,
    },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Statistic {
    Rsa,
    Cka,
    Retrieval,
    Rotation,
    Gaussian,
}

type Answer = Vec<Vec<f64>>;

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--worker") {
        println!("Run `python benches/speed.py`, which drives this benchmark.");
        return Ok(());
    }
    let mut lines = std::io::stdin().lines();
    let job: Box<dyn Fn() -> Result<Answer>> =
        match serde_json::from_str(&lines.next().transpose()?.unwrap_or_default())? {
            Job::Model { model, device, dtype, block, work } => {
                let model =
                    Loader::new().device(device.parse()?).dtype(dtype.parse()?).load(&model)?;
                Box::new(move || work.run(&model, block))
            }
            Job::Product { size } => {
                let square = Mat::<f32>::ones(size, size);
                Box::new(move || Ok(vec![vec![(&square * &square)[(0, 0)].into()]]))
            }
            Job::Statistic { statistic, folder, draws } => {
                let [a, b] = matrices(&folder)?;
                Box::new(move || Ok(vec![vec![statistic.run(a.as_ref(), b.as_ref(), draws)?]]))
            }
        };
    for _ in lines {
        let start = Instant::now();
        let answer = job()?;
        println!("{}", serde_json::to_string(&(start.elapsed().as_secs_f64(), answer))?);
    }
    Ok(())
}

fn matrices(folder: &Path) -> Result<[Mat<f64>; 2]> {
    Ok([read_npy(folder.join("a.npy"))?, read_npy(folder.join("b.npy"))?])
}

/// The first rows are enough to check.
fn sample(rows: MatRef<'_, f64>) -> Answer {
    rows.row_iter().take(64).map(|row| row.iter().copied().collect()).collect()
}

impl Work {
    fn run(&self, model: &Model, block: usize) -> Result<Answer> {
        match self {
            Self::Extract { texts } => Ok(sample(model.run().read(texts, &[block])?.block(block)?)),
            Self::Contrast { items } => {
                let side = |side: usize| {
                    items
                        .iter()
                        .map(move |item| Input::chat([Message::user(&item[0])]).answer(&item[side]))
                };
                let read = model
                    .run()
                    .pooling(Pooling::Last)
                    .read(&Vec::from_iter(side(1).chain(side(2))), &[block])?;
                let (positive, negative) = read.block(block)?.split_at_row(items.len());
                Ok(sample(
                    Contrast::paired(positive, negative)?.mean_difference()?.direction().as_mat(),
                ))
            }
            Self::Generate { prompts, conditions, tokens } => {
                let vectors = conditions
                    .iter()
                    .map(|(values, _)| SteeringVector::new(values.iter().copied().collect()));
                let vectors = vectors.collect::<Result<Vec<_>, _>>()?;
                let sweep: Vec<_> = vectors
                    .iter()
                    .zip(conditions)
                    .map(|(vector, &(_, alpha))| (vector, alpha))
                    .collect();
                let injection = Injection::sweep(&sweep, prompts.len(), model.burn_device())?;
                let run = model
                    .run()
                    .hook_with_positions(block, |h, tokens| injection.apply_at(h, tokens));
                let written =
                    run.generate(&vec![prompts.clone(); sweep.len()].concat(), *tokens)?;
                Ok(written
                    .iter()
                    .map(|completion| completion.ids.iter().map(|&id| id.into()).collect())
                    .collect())
            }
        }
    }
}

impl Statistic {
    /// From the raw matrices to a number that the peer's must match.
    fn run(self, a: MatRef<'_, f64>, b: MatRef<'_, f64>, draws: usize) -> Result<f64> {
        let (trials, shuffle) = (Trials::new(draws, 0), Permutation::all(a.nrows()));
        let ((a_fit, a_held_out), (b_fit, b_held_out)) =
            (a.split_at_row(a.nrows() * 7 / 10), b.split_at_row(a.nrows() * 7 / 10));
        Ok(match self {
            Self::Rsa => {
                let rsa = Similarity::centred_cosine(a)?
                    .rsa(&Similarity::centred_cosine(b)?, Correlation::Spearman)?;
                trials.run(&shuffle, |order| rsa.reordered(order))?.observed()
            }
            Self::Cka => {
                let cka = Cka::linear(a, b)?;
                trials.run(&shuffle, |order| cka.reordered(order))?.observed()
            }
            Self::Retrieval => {
                let held_out = Alignment::raw()
                    .rank(100)
                    .pair(a_fit, b_fit)?
                    .holding_out(a_held_out, b_held_out)?;
                trials
                    .run(&Permutation::all(a_fit.nrows()), |order| {
                        held_out.top_reordered(1, order)
                    })?
                    .observed()
            }
            Self::Rotation => {
                let translator = Alignment::raw().fit(a_fit, b_fit)?;
                let first = translator.map_points(a.subrows(0, 1))?.row(0)
                    - translator.target_scaling().mean();
                first[0] / first.norm_l2()
            }
            Self::Gaussian => {
                let spread =
                    |rows: &Mat<f64>| (rows.subrows(0, 100) - rows.subrows(100, 100)).norm_l2();
                trials.run(&MatchedGaussian::new(a)?, spread)?.mean()
            }
        })
    }
}

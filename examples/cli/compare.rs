//! `conceptology compare`: the similarity of two matrix files with paired rows.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use conceptology_store::{Columns, PairBy};

use super::output::{Job, OutputDirectory, OutputFlags, WrittenReport};
use crate::pipeline::comparison::{ComparisonConfig, InputFiles, PairedInput, compare_input};
use crate::pipeline::memory::get_available_memory;
use crate::report::comparison::render_comparison;

/// Test whether two matrices represent the same items in a similar way
///
/// Measures RSA, CKA and shared nearest neighbours against a null, and tests a translator on
/// held-out rows. The matrices may come from `extract` or from any other tool.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A matrix with one row for each item, or a square matrix of the items' distances or
    /// similarities, in a .npy, .npz, .safetensors, .parquet, .csv, .tsv or .txt file. Write
    /// FILE:NAME if the file holds several matrices
    a: String,
    /// A second matrix of the same items, which may have a different width
    b: String,
    /// How to pair the rows of A and B; an ambiguous pairing is an error [default: by id if both
    /// files have ids, otherwise by text, otherwise by position]
    #[arg(long, value_enum)]
    pair_by: Option<PairByArg>,
    /// A file with one group id for each row of A, such as its document. The test allows for
    /// dependence between the rows of a group
    #[arg(long, value_name = "FILE")]
    groups: Option<PathBuf>,
    /// A file with one or more numbers for each row of A, such as its text length. The test counts
    /// only the similarity that these numbers do not explain
    #[arg(long, value_name = "FILE")]
    covariate: Option<String>,
    /// Column roles in a table: id=NAME is the column of row ids, and ignore=NAME is a column that
    /// is not a feature. For a column with no name, give its number, counted from 1
    #[arg(long, value_name = "ROLE=NAME,...", default_value = "", hide_default_value = true)]
    columns: Columns,
    /// The number of draws from the null, at least 199
    #[arg(long, value_name = "N", default_value_t = 999, value_parser = RangedU64ValueParser::<usize>::new().range(199..=1_000_000))]
    draws: usize,
    /// The random seed of the draws and of the held-out split
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum PairByArg {
    /// Pair rows that have the same label
    Label,
    /// Pair rows that `extract` computed from the same text
    Text,
    /// Pair rows that have the same index
    Position,
}

pub(super) fn run(args: &Args) -> Result<WrittenReport> {
    let files = InputFiles {
        a: &args.a,
        b: &args.b,
        pair_by: args.pair_by.map(|method| match method {
            PairByArg::Label => PairBy::Label,
            PairByArg::Text => PairBy::Text,
            PairByArg::Position => PairBy::Position,
        }),
        groups: args.groups.as_deref(),
        covariates: args.covariate.as_deref(),
        columns: &args.columns,
    };
    let input = PairedInput::read(&files)?;
    let job = Job::new("compare", args).with_inputs(files.list_paths())?;
    let output = OutputDirectory::claim(&args.output, job, &[])?;
    let config = ComparisonConfig {
        draw_count: args.draws,
        seed: args.seed,
        available_bytes: get_available_memory(),
    };
    let result = compare_input(&input, &config)?;
    output.commit(render_comparison(&input, &config, &result))
}

//! Human similarity ratings of word pairs, and how well a model's cosines follow them (section 7).

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use conceptology_geometry::{Standardiser, spearman};
use conceptology_nulls::{Bootstrap, Interval, Outcome, Permutation};
use conceptology_store::{Columns, Layout, Role, Table, read_text};

use crate::pipeline::statistics::CONFIDENCE_LEVEL;
use crate::pipeline::transfer::{CorpusActivations, ExperimentConfig};

const MIN_PAIR_COUNT: usize = 10;

/// Two words, and their similarity as rated by people.
#[derive(Debug)]
pub struct WordRating {
    words: [String; 2],
    score: f64,
}

/// Spearman's correlation between one model's cosines and the ratings.
#[derive(Debug)]
pub struct RatingCorrelation {
    /// The model's short name.
    pub name: String,
    /// With a bootstrap interval over word pairs.
    pub correlation: Interval,
    /// Against permuted ratings.
    pub shuffle: Outcome,
}

/// The agreement of several models with one set of ratings.
#[derive(Debug)]
pub struct RatingAgreement {
    /// The number of rated word pairs.
    pub pair_count: usize,
    /// One for each model.
    pub correlations: Vec<RatingCorrelation>,
}

/// Reads SimLex-999, either as published or in Concepticon's layout of one row for each word.
pub fn read_ratings(path: &Path, columns: &Columns) -> Result<Vec<WordRating>> {
    let header_names = [columns.get_header_names(&[Role::Word1]), vec!["wordpair"]].concat();
    // SimLex-999.txt is tab-separated.
    let table = if path.extension().is_some_and(|extension| extension == "txt") {
        Table::parse(path.with_extension("tsv"), &read_text(path)?, &header_names)?
    } else {
        Table::read(path, &header_names)?
    };
    let layout = Layout::new(&table, columns, &[Role::Word1, Role::Word2, Role::Score])?;
    let score_column = layout.require(Role::Score)?;
    let pair_column = table.column(&["wordpair"])?;
    let word_columns = match pair_column {
        Some(_) => vec![table.require(&["english"])?],
        None => vec![layout.require(Role::Word1)?, layout.require(Role::Word2)?],
    };

    let mut pairs = BTreeMap::new();
    for row in &table.rows {
        // Concepticon's `wordpair` ends with a hyphen and the pair's id.
        let pair_id = pair_column.and_then(|column| row.cells[column].rsplit('-').next());
        let pair_id = pair_id.map_or_else(|| row.line.to_string(), String::from);
        let score = table.filled(row, score_column)?.parse::<f64>();
        let score = score.map_err(|error| table.error(row, error))?;
        let (words, _) = pairs.entry(pair_id).or_insert((Vec::new(), score));
        words.extend(word_columns.iter().map(|&column| row.cells[column].clone()));
    }
    let complete_pairs = pairs
        .into_values()
        .filter_map(|(words, score)| Some(WordRating { words: words.try_into().ok()?, score }));
    let ratings = Vec::from_iter(complete_pairs);
    ensure!(
        ratings.len() >= MIN_PAIR_COUNT,
        "{} has {} complete word pairs; at least {MIN_PAIR_COUNT} are needed",
        path.display(),
        ratings.len()
    );
    Ok(ratings)
}

/// Correlates `ratings` with the cosines of standardised word rows, at each model's block.
pub fn correlate_with_ratings(
    models: &[CorpusActivations<'_>],
    ratings: &[WordRating],
    config: &ExperimentConfig,
) -> Result<RatingAgreement> {
    let (pair_count, scores) =
        (ratings.len(), Vec::from_iter(ratings.iter().map(|rating| rating.score)));
    let trials = config.build_trials(config.draw_count, "resampled ratings");
    let select = |values: &[f64], indices: &[usize]| {
        Vec::from_iter(indices.iter().map(|&index| values[index]))
    };
    let correlate_model = |model: &CorpusActivations<'_>| {
        let cosines = compute_cosines(model, ratings)?;
        Ok(RatingCorrelation {
            name: model.name.clone(),
            correlation: Bootstrap::new(pair_count).interval(
                &trials,
                CONFIDENCE_LEVEL,
                |sample| spearman(&select(&cosines, sample), &select(&scores, sample)),
            )?,
            shuffle: trials.run(&Permutation::all(pair_count), |order| {
                spearman(&select(&cosines, order), &scores)
            })?,
        })
    };
    let correlations = models.iter().map(correlate_model).collect::<Result<_>>()?;
    Ok(RatingAgreement { pair_count, correlations })
}

fn compute_cosines(model: &CorpusActivations<'_>, ratings: &[WordRating]) -> Result<Vec<f64>> {
    // After a space, a word has the tokens that it has inside a sentence.
    let words = ratings.iter().flat_map(|rating| &rating.words).map(|word| format!(" {word}"));
    let activations = model.run.read(&Vec::from_iter(words), &[model.block])?;
    let rows = activations.block(model.block)?;
    let rows = Standardiser::fit(rows)?.apply(rows)?;
    let compute_cosine = |pair: usize| {
        let (first, second) = (rows.row(2 * pair), rows.row(2 * pair + 1));
        first * second.transpose() / (first.norm_l2() * second.norm_l2())
    };
    Ok((0..ratings.len()).map(compute_cosine).collect())
}

//! Tests whether two scores agree, first against any pairing and then among texts of like length.

use conceptology_nulls::{Permutation, Trials};

fn main() -> conceptology_nulls::Result<()> {
    // Both scores grow with length, and have nothing else in common.
    let lengths = Vec::from_iter((0..200).map(f64::from));
    let first = Vec::from_iter(lengths.iter().map(|length| length + 40.0 * (length * 1.7).sin()));
    let second = Vec::from_iter(lengths.iter().map(|length| length + 40.0 * length.powi(2).sin()));
    let compute_mean_product = |order: &Vec<usize>| {
        let products = order.iter().zip(&first).map(|(&index, score)| score * second[index]);
        products.sum::<f64>() / order.len() as f64
    };

    let trials = Trials::new(999, 0);
    let unrestricted = trials.run(&Permutation::all(lengths.len()), compute_mean_product)?;
    let stratified =
        trials.run(&Permutation::within_nearest(&lengths, 5)?, compute_mean_product)?;
    println!("against any pairing:    {unrestricted}");
    println!("among similar lengths:  {stratified}");
    Ok(())
}

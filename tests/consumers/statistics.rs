//! Tests a likeness, using only conceptology-geometry and conceptology-nulls.

use conceptology_geometry::{Cka, faer::Mat};
use conceptology_nulls::{Permutation, Trials};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let a = Mat::from_fn(40, 3, |i, j| ((i * i + 5 * j) as f64).sin());
    let cka = Cka::linear(a.as_ref(), a.reverse_cols())?;
    let outcome = Trials::new(199, 0).run(&Permutation::all(40), |order| cka.reordered(order))?;
    assert_eq!(outcome.p(), 0.005);
    println!("{outcome}");
    Ok(())
}

//! Trains an SAE on rows made of known features, and matches its dictionary with them.

use conceptology_sae::faer::Mat;
use conceptology_sae::{Dictionary, Matching, Training};

const FEATURE_COUNT: usize = 24;
const WIDTH: usize = 16;

fn main() -> conceptology_sae::Result<()> {
    // Each row is one of the true features, at one of five magnitudes.
    let true_features = Dictionary::random(FEATURE_COUNT, WIDTH, 7)?;
    let directions = true_features.directions();
    let rows =
        Mat::from_fn(4000, WIDTH, |i, j| (1 + i % 5) as f32 * directions[(i % FEATURE_COUNT, j)]);

    let sae = Training::top_k(32, 1).batch_size(96).seed(1).fit(rows.as_ref(), 20)?;
    println!("unexplained variance: {:.3}", sae.evaluate(rows.as_ref())?.unexplained_variance);

    let random_directions = Dictionary::random(sae.features(), WIDTH, 0)?;
    for (name, dictionary) in [("trained", sae.dictionary()), ("random", random_directions)] {
        let scores = Matching::new().cosine(&true_features, &dictionary)?.forward().scores();
        println!("median best cosine in the {name} dictionary: {:.3}", scores.median());
    }
    Ok(())
}

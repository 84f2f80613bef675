//! Sparse autoencoders of 2,400 features of width 768, on 8,192 rows. The features grow.

use anyhow::Result;
use conceptology_geometry::Translator;
use conceptology_sae::{Dictionary, Matching, Sae, Training};
use faer::Mat;

use crate::Timing;

const WIDTH: usize = 768;

pub fn timings(scale: usize) -> Result<Vec<Timing>> {
    let (features, folder, mut all) = (2400 * scale, tempfile::tempdir()?, Vec::new());
    let rows = Dictionary::random(8192, WIDTH, 0)?;
    let rows = rows.directions();
    let sae = time!(all, "SAE training", Training::top_k(features, 32).fit(rows, 1)?);
    let codes = time!(all, "SAE encoding", sae.encode(rows)?);
    time!(all, "SAE decoding", sae.decode(&codes)?);
    time!(all, "SAE evaluation", sae.evaluate(rows)?);
    time!(all, "SAE files", (sae.save(folder.path())?, Sae::load(folder.path())?));
    let (own, other) = (sae.dictionary(), Dictionary::random(features, WIDTH, 1)?);
    let translator = Translator::identity(WIDTH)?;
    time!(all, "mapped features", own.mapped(|block| translator.map_directions(block))?);
    time!(all, "fineness", own.fineness(Mat::<f64>::identity(100, WIDTH).as_ref())?);

    // These compare every feature with every other, so they may grow a hundredfold.
    time!(all, "cosine matching", Matching::new().cosine(&own, &other)?);
    time!(all, "one-to-one matching", Matching::new().one_to_one(&own, &other)?);
    time!(all, "correlation matching", Matching::new().correlation(&codes, &codes)?);
    time!(all, "coherence", own.coherence()?);
    Ok(all)
}

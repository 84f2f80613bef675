//! Builds a steering vector from paired activations, and saves it with its settings.

use conceptology_steering::faer::mat;
use conceptology_steering::{Contrast, Intervention, Positions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Row `i` of each matrix is one side of pair `i`, read at block 5.
    let positive = mat![[1.0, 5.2, 0.3], [2.1, 6.9, -0.4], [0.4, 4.1, 0.9]];
    let negative = mat![[1.1, 1.0, 0.2], [2.0, 3.1, -0.1], [0.6, 0.3, 0.8]];
    let contrast = Contrast::paired(positive.as_ref(), negative.as_ref())?;
    let vector = contrast.mean_difference()?.at_block(5);
    if let Some(reliability) = vector.reliability() {
        println!("{reliability}");
    }

    let intervention =
        Intervention { positions: Positions::Generated, ..Intervention::from_vector(vector, 0.3)? };
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("sentiment.safetensors");
    intervention.save(&path)?;

    let loaded = Intervention::load(&path)?;
    let (block, _) = loaded.get_single_vector()?;
    let Intervention { rule, strength, positions, .. } = loaded;
    println!("block {block}, rule {rule}, strength {strength}, positions {positions}");
    Ok(())
}

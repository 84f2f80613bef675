//! Reads the residual stream of a model, and then generates text with a hook on that stream.
//!
//! `cargo run --release -p conceptology-residual --example read_and_hook -- MODEL`
//!
//! `MODEL` is a hub id or a directory, and defaults to `HuggingFaceTB/SmolLM2-135M`.

use conceptology_residual::burn::tensor::Tensor;
use conceptology_residual::{Model, Result};

fn main() -> Result<()> {
    let name = std::env::args().nth(1).unwrap_or_else(|| "HuggingFaceTB/SmolLM2-135M".into());
    let model = Model::load(&name)?;
    let block = model.depth() / 2;
    println!("{model}");

    // One mean-pooled row for each text. Later blocks are not loaded.
    let texts = ["The day was wonderful.", "The day was terrible."];
    let activations = model.run().read(&texts, &[block])?;
    let rows = activations.block(block)?;
    let difference = rows.row(0) - rows.row(1);
    println!("distance between the texts at block {block}: {:.2}", difference.norm_l2());

    // The hook adds a multiple of that difference to the block's output at every step.
    let values: Vec<f32> = difference.iter().map(|&value| value as f32).collect();
    let direction: Tensor<2> =
        Tensor::<1>::from_floats(&values[..], model.burn_device()).unsqueeze();
    for strength in [-2.0, 0.0, 2.0] {
        let run = model.run().hook(block, |stream| stream + direction.clone() * strength);
        let completions = run.generate(&["I thought the film was"], 16)?;
        println!("strength {strength:+}: {:?}", completions[0].text);
    }
    Ok(())
}

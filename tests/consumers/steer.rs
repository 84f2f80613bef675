//! Steers with a saved vector, using only conceptology-residual and conceptology-steering.

use conceptology_residual::Model;
use conceptology_steering::SteeringVector;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn steer(model: &str, vector: &str, prompt: &str) -> Result<String> {
    let (model, vector) = (Model::load(model)?, SteeringVector::load(vector)?);
    // This fails if the vector was made for another model or protocol.
    let block = vector.block_in(&model.run().provenance())?;
    let injection = vector.injection(0.3, model.burn_device())?;
    let run = model.run().hook(block, |h| injection.apply(h));
    Ok(run.generate(&[prompt], 6)?.remove(0).text)
}

fn main() -> Result<()> {
    let [model, vector, prompt] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("expected a model, a vector and a prompt".into());
    };
    println!("{}", steer(model, vector, prompt)?);
    Ok(())
}

//! Converts a CSV file of embeddings to a safetensors bundle with provenance, and reads it back.

use conceptology_store::{Bundle, Labelled, Precision, ProvenanceFields};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let csv_path = directory.path().join("words.csv");
    std::fs::write(&csv_path, "word,x,y\ncat,0.5,2.0\ndog,0.75,1.5\n")?;
    let table = Labelled::read(&csv_path, None)?;

    let fields = ProvenanceFields { model: Some("gpt2"), block: Some(5), ..Default::default() };
    let mut bundle = Bundle::new("activations");
    bundle.provenance = fields.into();
    bundle.labels = table.labels;
    bundle.insert("block.5", table.rows);
    let bundle_path = directory.path().join("words.safetensors");
    bundle.save(&bundle_path, Precision::F32)?;

    let mut loaded = Bundle::load(&bundle_path)?;
    let rows = loaded.take("block.5")?;
    println!("{:?}: {rows:?}", loaded.labels);
    if let Err(error) = loaded.provenance.check(&bundle.provenance.with_block(6)) {
        println!("use at block 6 is refused: {error}");
    }
    Ok(())
}

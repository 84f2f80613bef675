//! Measures the attention-sink rule at every block of real models. `docs/models.md` has the results.
//!
//! ```sh
//! cargo bench --bench sinks -- TEXTS COUNT MODEL...
//! ```

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use conceptology_geometry::Cka;
use conceptology_residual::{Encoded, Model, Tokens};
use conceptology_store::read_lines;
use faer::{Mat, MatRef};

/// Its block 1 has no sinks, so a fall in CKA with it shows tokens that dominate a mean.
const REFERENCE_MODEL: &str = "distilbert/distilgpt2";

/// What the rule keeps and drops at one block.
struct BlockSummary {
    mean_rows: Mat<f64>,
    kept_norms: Vec<f32>,
    sink_counts: BTreeMap<u32, usize>,
}

impl BlockSummary {
    fn add(&mut self, text: &Encoded, tokens: &Tokens) {
        for row in tokens.rows().row_iter() {
            self.kept_norms.push(row.norm_l2());
            for (mean, value) in self.mean_rows.row_mut(tokens.text).iter_mut().zip(row.iter()) {
                *mean += f64::from(*value) / tokens.positions.len() as f64;
            }
        }
        for position in text.pooled().filter(|position| !tokens.positions.contains(position)) {
            *self.sink_counts.entry(text.ids()[position]).or_default() += 1;
        }
    }

    fn format(mut self, model: &Model, reference: MatRef<'_, f64>) -> Result<String> {
        self.kept_norms.sort_by(f32::total_cmp);
        let kept_count = self.kept_norms.len();
        let largest_ratio = self.kept_norms[kept_count - 1] / self.kept_norms[kept_count / 2];
        let sink_count: usize = self.sink_counts.values().sum();
        let sink_percent = 100.0 * sink_count as f64 / (sink_count + kept_count) as f64;
        let cka = Cka::linear(self.mean_rows.as_ref(), reference)?.value();
        let sinks = self.sink_counts.iter().map(|(&id, count)| Ok((model.decode(&[id])?, count)));
        let sinks = sinks.collect::<Result<Vec<_>>>()?;
        Ok(format!("{cka:.3}\t{largest_ratio:.1}\t{sink_percent:.1}%\t{sinks:?}"))
    }
}

fn summarise_blocks(model: &Model, texts: &[String]) -> Result<Vec<BlockSummary>> {
    let (encoded, blocks) = (model.run().encode(texts)?, Vec::from_iter(0..model.depth()));
    let mut summaries = BTreeMap::new();
    model.run().read_tokens(&encoded, &blocks, |tokens| {
        let summary = summaries.entry(tokens.site).or_insert_with(|| BlockSummary {
            mean_rows: Mat::zeros(texts.len(), model.width()),
            kept_norms: Vec::new(),
            sink_counts: BTreeMap::new(),
        });
        summary.add(&encoded[tokens.text], &tokens);
        anyhow::Ok(())
    })?;
    Ok(summaries.into_values().collect())
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|flag| flag != "--bench"));
    let [path, count, models @ ..] = &arguments[..] else { bail!("expected TEXTS COUNT MODEL...") };
    let mut texts = read_lines(path)?;
    texts.truncate(count.parse()?);
    let reference = Model::load(REFERENCE_MODEL)?.run().read(&texts, &[1])?;
    for name in models {
        let model = Model::load(name)?;
        println!("{name}\nblock\tCKA\tlargest kept norm / median\tsinks");
        for (block, summary) in summarise_blocks(&model, &texts)?.into_iter().enumerate() {
            println!("{block}\t{}", summary.format(&model, reference.block(1)?)?);
        }
    }
    Ok(())
}

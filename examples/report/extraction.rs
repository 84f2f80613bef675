//! Summarises an extraction for the log.

use crate::pipeline::extraction::Extraction;

/// Returns one line for each site, with its numbers of rows and of attention-sink tokens.
pub fn summarise_extraction(Extraction { bundle, .. }: &Extraction) -> Vec<String> {
    let (row_count, sink_counts) = (bundle.labels.len(), bundle.provenance.nested("sinks"));
    let summarise_site =
        |(site, sink_count)| format!("At {site}: {row_count} rows, {sink_count} tokens were sinks");
    sink_counts.iter().map(summarise_site).collect()
}

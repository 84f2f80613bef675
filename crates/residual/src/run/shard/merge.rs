//! Validating a set of shards, and joining their rows.

use conceptology_store::{Bundle, Provenance};
use faer::Mat;

use super::format::{
    LABELS_HASH_FIELD, MODEL_LOCATION_FIELDS, SHARD_KIND, Shard, TEXT_INDEX_BASE, TEXT_INDEX_MATRIX,
};
use crate::{Activations, Error, Result};

/// Provenance fields that the merged bundle omits.
const SHARD_FIELDS: [&str; 3] = ["shard", "job", LABELS_HASH_FIELD];
const SINK_COUNT_PREFIX: &str = "sinks.";

/// The location of one text's row.
struct RowLocation {
    text_index: usize,
    shard_index: usize,
    row_index: usize,
}

/// Joins the results of [`Run::read_shard`](crate::Run::read_shard), given in any order. The
/// model's name and revision are those of shard 0.
///
/// # Errors
/// If a shard is missing or repeated, or they come from different texts, labels, models or settings.
pub fn merge_shards(shards: Vec<Bundle>) -> Result<Bundle> {
    let mut shards = sort_shards(shards)?;
    for index in 1..shards.len() {
        check_same_header(&shards, index)?;
    }
    let locations = locate_rows(&mut shards)?;
    let mut merged = Bundle::new(Activations::KIND);
    merged.labels = merge_labels(&shards, &locations)?;
    merged.provenance = merge_provenance(&shards)?;
    for name in shards[0].names() {
        let matrix = merge_matrix(&mut shards, &name, &locations)?;
        merged.insert(name, matrix);
    }
    Ok(merged)
}

/// Orders `shards` by index, and checks that they are all the shards of one job.
fn sort_shards(shards: Vec<Bundle>) -> Result<Vec<Bundle>> {
    let mut numbered: Vec<(Shard, Bundle)> = Vec::new();
    for bundle in shards {
        let Some(shard) =
            bundle.provenance.get_fields().shard.filter(|_| bundle.kind == SHARD_KIND)
        else {
            return Err(build_merge_error(format!(
                "a bundle of kind {:?} is not a shard",
                bundle.kind
            )));
        };
        numbered.push((shard.parse()?, bundle));
    }
    numbered.sort_by_key(|(shard, _)| shard.index);
    let (first, first_bundle) =
        numbered.first().ok_or_else(|| build_merge_error("the list of shards is empty"))?;
    let job = first_bundle.provenance.get_fields().job;
    for (shard, bundle) in &numbered {
        if shard.count != first.count || bundle.provenance.get_fields().job != job {
            return Err(build_merge_error(format!(
                "shards {shard} and {first} come from different texts, models or settings"
            )));
        }
    }
    for expected in (0..first.count).map(|index| Shard { index, ..*first }) {
        match numbered.iter().filter(|(shard, _)| *shard == expected).count() {
            0 => return Err(build_merge_error(format!("shard {expected} is missing"))),
            1 => {}
            _ => return Err(build_merge_error(format!("shard {expected} is repeated"))),
        }
    }
    Ok(numbered.into_iter().map(|(_, bundle)| bundle).collect())
}

/// Checks that shard `index` has the labels hash, provenance and matrix names of shard 0.
fn check_same_header(shards: &[Bundle], index: usize) -> Result<()> {
    let (first, other) = (&shards[0], &shards[index]);
    let pair = format!("shards 0/{count} and {index}/{count}", count = shards.len());
    if first.provenance.get(LABELS_HASH_FIELD) != other.provenance.get(LABELS_HASH_FIELD) {
        return Err(build_merge_error(format!("{pair} were made with different labels")));
    }
    for (field, _) in first.provenance.iter().chain(other.provenance.iter()) {
        let may_differ = field == "shard"
            || field.starts_with(SINK_COUNT_PREFIX)
            || MODEL_LOCATION_FIELDS.contains(&field);
        let values = [first, other].map(|shard| shard.provenance.get(field));
        if !may_differ && values[0] != values[1] {
            let [expected, found] = values.map(|value| value.unwrap_or("none"));
            return Err(build_merge_error(format!(
                "{pair} differ in {field}: {expected} and {found}"
            )));
        }
    }
    let (expected, found) = (first.names(), other.names());
    if expected != found {
        return Err(build_merge_error(format!(
            "{pair} differ in tensors: {expected:?} and {found:?}"
        )));
    }
    Ok(())
}

/// Removes each shard's index matrix, and returns the location of every text's row, in order.
fn locate_rows(shards: &mut [Bundle]) -> Result<Vec<RowLocation>> {
    let mut locations = Vec::new();
    for (shard_index, shard) in shards.iter_mut().enumerate() {
        for (row_index, digits) in shard.take(TEXT_INDEX_MATRIX)?.row_iter().enumerate() {
            let text_index =
                digits.iter().fold(0.0, |sum, digit| sum * TEXT_INDEX_BASE as f64 + digit);
            locations.push(RowLocation { text_index: text_index as usize, shard_index, row_index });
        }
    }
    locations.sort_unstable_by_key(|location| location.text_index);
    if locations.iter().enumerate().any(|(expected, location)| location.text_index != expected) {
        return Err(build_merge_error("the shards do not hold each text once"));
    }
    Ok(locations)
}

/// Shards from release 0.1.0 have no labels hash, so the presence of labels is checked here too.
fn merge_labels(shards: &[Bundle], locations: &[RowLocation]) -> Result<Vec<String>> {
    let Some(labelled_index) = shards.iter().position(|shard| !shard.labels.is_empty()) else {
        return Ok(Vec::new());
    };
    let count = shards.len();
    let get_label = |&RowLocation { shard_index, row_index, .. }: &RowLocation| {
        shards[shard_index].labels.get(row_index).cloned().ok_or_else(|| {
            build_merge_error(format!(
                "shard {labelled_index}/{count} has labels, but {shard_index}/{count} has none for row {row_index}"
            ))
        })
    };
    locations.iter().map(get_label).collect()
}

fn merge_provenance(shards: &[Bundle]) -> Result<Provenance> {
    let mut merged = Provenance::new();
    for (field, value) in shards[0].provenance.iter() {
        if field.starts_with(SINK_COUNT_PREFIX) {
            let parse_count =
                |shard: &Bundle| shard.provenance.get(field)?.parse::<u32>().ok().map(u64::from);
            let total: Option<u64> = shards.iter().map(parse_count).sum();
            let total = total.ok_or_else(|| build_merge_error(format!("a shard lacks {field}")))?;
            merged = merged.with(field, total);
        } else if !SHARD_FIELDS.contains(&field) {
            merged = merged.with(field, value);
        }
    }
    Ok(merged)
}

/// Removes the matrix `name` from each shard, and joins the rows.
fn merge_matrix(shards: &mut [Bundle], name: &str, locations: &[RowLocation]) -> Result<Mat<f64>> {
    let parts = shards.iter_mut().map(|shard| shard.take(name)).collect::<Result<Vec<_>, _>>()?;
    let width = parts[0].ncols();
    for &RowLocation { shard_index, row_index, .. } in locations {
        let part = &parts[shard_index];
        if row_index >= part.nrows() || part.ncols() != width {
            let (count, shape) = (parts.len(), part.shape());
            return Err(build_merge_error(format!(
                "tensor {name} in shard {shard_index}/{count} has shape {shape:?}; expected more than {row_index} rows of width {width}"
            )));
        }
    }
    Ok(Mat::from_fn(locations.len(), width, |text_index, column| {
        let RowLocation { shard_index, row_index, .. } = locations[text_index];
        parts[shard_index][(row_index, column)]
    }))
}

fn build_merge_error(reason: impl ToString) -> Error {
    Error::Shards { reason: reason.to_string() }
}

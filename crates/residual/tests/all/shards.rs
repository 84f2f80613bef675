//! A job split into shards, and merged.

use std::path::Path;

use conceptology_residual::store::{Bundle, Precision, Provenance};
use conceptology_residual::{Result, Run, Shard, Site, merge_shards};

use crate::{Copy, assert_names, cpu};

const SITES: [Site; 2] = [Site::Block(1), Site::Mlp(2)];

fn texts() -> Vec<String> {
    (0..90)
        .map(|index| {
            format!("{}{}", ["a", "The sea ", "It is ^"][index % 3], "very calm ".repeat(index % 7))
        })
        .collect()
}

fn shards(run: &Run<'_>, count: usize, labels: &[String]) -> Result<Vec<Bundle>> {
    (0..count)
        .rev()
        .map(|index| run.read_shard(Shard::new(index, count)?, &texts(), labels, &SITES))
        .collect()
}

#[test]
fn merged_shards_are_the_file_of_one_run_on_any_number_of_threads() -> Result<()> {
    let (folder, labels) =
        (tempfile::tempdir().unwrap(), Vec::from_iter((0..90).map(|line| line.to_string())));
    let path = folder.path().join("rows.safetensors");
    let bytes = |bundle: &Bundle| {
        bundle.save(&path, Precision::F32).map(|()| std::fs::read(&path).unwrap())
    };
    for model in ["gpt2", "qwen3_5"].map(cpu) {
        let run = model.run().batch_tokens(50);
        let mut whole = run.read(&texts(), &SITES)?.into_bundle();
        whole.labels = labels.clone();
        // Most of 20 shards have nothing to do.
        for (count, threads) in [(1, 1), (3, 5), (20, 2)] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let parts = pool.install(|| shards(&run, count, &labels))?;
            let parts = parts
                .iter()
                .map(|part| bytes(part).and_then(|_| Bundle::load(&path)))
                .collect::<Result<_, _>>()?;
            assert!(bytes(&merge_shards(parts)?)? == bytes(&whole)?, "{model} in {count}");
        }
    }
    Ok(())
}

#[test]
fn shards_that_do_not_make_one_job_are_refused() -> Result<()> {
    let (model, other) = (cpu("gpt2"), cpu("gpt_neox"));
    let (all, others) = (shards(&model.run(), 2, &[])?, shards(&other.run(), 2, &[])?);
    let whole = model.run().read(&texts(), &SITES)?.into_bundle();
    for (parts, expected) in [
        (vec![&all[0]], "0/2 is missing"),
        (vec![&all[0], &all[1], &all[1]], "0/2 is repeated"),
        (vec![&all[0], &others[1]], "different texts, models or settings"),
        (vec![&whole], "is not a shard"),
        (vec![], "the list of shards is empty"),
    ] {
        assert_names(merge_shards(parts.into_iter().cloned().collect()).err(), expected);
    }
    assert_names("2/2".parse::<Shard>().err(), "from 0 to n - 1");
    Ok(())
}

#[test]
fn a_stopped_extraction_resumes_from_its_whole_parts() -> Result<()> {
    let (model, folder) = (cpu("llama"), tempfile::tempdir().unwrap());
    let read = |texts: &[String]| {
        model.run().batch_tokens(60).read_resumably(3, folder.path(), texts, &[], &[1])
    };
    let whole = read(&texts())?;
    let mut parts: Vec<_> =
        folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    parts.sort();
    let written = || parts[0].metadata().unwrap().modified().unwrap();
    let before = written();
    std::fs::write(&parts[1], &std::fs::read(&parts[1]).unwrap()[..500]).unwrap();
    std::fs::remove_file(&parts[2]).unwrap();
    assert_eq!((read(&texts())?, written()), (whole, before));
    // Parts of another job are not reused.
    let other = &texts()[1..];
    assert_eq!(
        read(other)?.take("block.1")?,
        model.run().batch_tokens(60).read(other, &[1])?.block(1)?
    );
    Ok(())
}

fn make_labels(prefix: &str) -> Vec<String> {
    (0..texts().len()).map(|index| format!("{prefix}{index}")).collect()
}

/// Zeroes 64 bytes of the first matrix in the file at `path`.
fn zero_values(path: &Path) {
    let mut bytes = std::fs::read(path).unwrap();
    let data_start = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
    bytes[data_start..][..64].fill(0);
    std::fs::write(path, bytes).unwrap();
}

/// `shard` as release 0.1.0 wrote it, with no checksum and no hash of the labels.
fn downgrade_shard(shard: &Bundle) -> Bundle {
    let mut downgraded = Bundle::new(&shard.kind);
    downgraded.labels = shard.labels.clone();
    let fields = shard.provenance.iter().filter(|(field, _)| *field != "job_labels");
    downgraded.provenance = fields.fold(Provenance::new(), |all, (k, v)| all.with(k, v));
    for name in shard.names() {
        downgraded.insert(&name, shard.clone().take(&name).unwrap());
    }
    downgraded
}

#[test]
fn shards_with_different_labels_or_provenance_are_refused() -> Result<()> {
    let model = cpu("gpt2");
    let run = model.run().batch_tokens(50);
    let labelled = shards(&run, 2, &make_labels("a"))?;
    let relabelled = shards(&run, 2, &make_labels("b"))?;
    let unlabelled = shards(&run, 2, &[])?;
    let mut annotated = labelled[1].clone();
    annotated.provenance = annotated.provenance.with("split", "test");
    for (other, expected) in [
        (&relabelled[1], "0/2 and 1/2 were made with different labels"),
        (&unlabelled[1], "different labels"),
        (&annotated, "differ in split: test and none"),
    ] {
        assert_names(merge_shards(vec![labelled[0].clone(), other.clone()]).err(), expected);
    }
    let mixed = vec![downgrade_shard(&labelled[0]), downgrade_shard(&unlabelled[1])];
    assert_names(merge_shards(mixed).err(), "1/2 has labels, but 0/2 has none");
    let downgraded = labelled.iter().map(downgrade_shard).collect();
    assert_eq!(merge_shards(downgraded)?, merge_shards(labelled)?);
    Ok(())
}

#[test]
fn shards_from_two_copies_of_a_model_merge() -> Result<()> {
    let (model, copy) = (cpu("gpt2"), Copy::of("gpt2"));
    let mut parts = shards(&copy.load()?.run().batch_tokens(50), 2, &[])?;
    let run = model.run().batch_tokens(50);
    parts[1] = run.read_shard(Shard::new(0, 2)?, &texts(), &[], &SITES)?;
    assert_eq!(merge_shards(parts)?, run.read(&texts(), &SITES)?.into_bundle());
    Ok(())
}

#[test]
fn a_damaged_shard_file_is_an_error() -> Result<()> {
    let (model, directory) = (cpu("gpt2"), tempfile::tempdir().unwrap());
    let path = directory.path().join("shard.safetensors");
    shards(&model.run(), 1, &[])?[0].save(&path, Precision::F32)?;
    zero_values(&path);
    assert_names(Bundle::load(&path).err().map(Into::into), "shard.safetensors is damaged");
    Ok(())
}

#[test]
fn a_resumed_extraction_recomputes_damaged_parts_and_updates_the_header() -> Result<()> {
    let (copy, directory) = (Copy::of("llama"), tempfile::tempdir().unwrap());
    let (first_model, model) = (copy.load()?, cpu("llama"));
    let first_run = first_model.run().batch_tokens(60);
    first_run.read_resumably(3, directory.path(), &texts(), &make_labels("a"), &SITES)?;
    zero_values(&directory.path().join("conceptology-part-1.safetensors"));

    let (run, labels) = (model.run().batch_tokens(60), make_labels("b"));
    let mut expected = run.read(&texts(), &SITES)?.into_bundle();
    expected.labels = labels.clone();
    assert_eq!(run.read_resumably(3, directory.path(), &texts(), &labels, &SITES)?, expected);
    Ok(())
}

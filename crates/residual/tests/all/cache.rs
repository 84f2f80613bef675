//! The cache is reused exactly when nothing that affects the result has changed.

use std::io::{Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use conceptology_residual::{Activations, Pooling, Protocol, Result, Run};

use crate::{Copy, assert_names};

/// The activations, and whether the model had to run.
fn read(run: &Run<'_>, texts: &[&str], blocks: &[usize]) -> Result<(Activations, bool)> {
    let ran = AtomicBool::new(false);
    let activations = run.clone().progress(|_, _| ran.store(true, Relaxed)).read(texts, blocks)?;
    Ok((activations, ran.into_inner()))
}

#[test]
fn a_second_run_reuses_the_first_and_any_change_does_not() -> Result<()> {
    let (folder, copy) = (tempfile::tempdir().unwrap(), Copy::of("gpt2"));
    let (texts, model) = (["the sea", "is calm"], copy.load()?);
    let run = model.run().cache(folder.path());
    let uncached = model.run().read(&texts, &[0, 1])?;
    assert_eq!(read(&run, &texts, &[0, 1])?, (uncached.clone(), true));
    assert_eq!(
        read(&copy.load()?.run().cache(folder.path()), &texts, &[1, 0, 1])?,
        (uncached, false)
    );

    assert!(read(&run, &["is calm", "the sea"], &[0, 1])?.1);
    assert!(read(&run, &texts, &[0, 2])?.1);
    for changed in [
        run.clone().pooling(Pooling::Last),
        run.clone().protocol(Protocol::Paper),
        run.clone().hook(0, |h| h),
    ] {
        assert!(read(&changed, &texts, &[0, 1])?.1);
    }
    for changed in [
        Copy::of("gpt2").set("layer_norm_epsilon", 0.1),
        Copy::of("gpt2")
            .edit("model.safetensors", |bytes| *bytes.iter_mut().nth_back(3).unwrap() ^= 1),
        Copy::of("gpt2").edit_json("tokenizer.json", |json| {
            json["pre_tokenizer"]["add_prefix_space"] = true.into()
        }),
    ] {
        assert!(read(&changed.load()?.run().cache(folder.path()), &texts, &[0, 1])?.1);
    }
    Ok(())
}

#[test]
fn a_damaged_entry_is_computed_again() -> Result<()> {
    let (folder, copy) = (tempfile::tempdir().unwrap(), Copy::of("llama"));
    let model = copy.load()?;
    let run = model.run().cache(folder.path());
    let first = read(&run, &["the sea"], &[1])?;
    let entry = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let original = std::fs::read(&entry).unwrap();
    let zeroed_values = [&original[..original.len() - 16], &[0; 16]].concat();
    for damaged in [&original[..100], &zeroed_values] {
        std::fs::write(&entry, damaged).unwrap();
        assert_eq!(read(&run, &["the sea"], &[1])?, first);
        assert!(!read(&run, &["the sea"], &[1])?.1);
    }
    Ok(())
}

#[test]
fn nothing_is_saved_from_weights_that_change_during_a_run() -> Result<()> {
    for is_resumable in [false, true] {
        let (directory, copy) = (tempfile::tempdir().unwrap(), Copy::of("llama"));
        let (model, weights_path) = (copy.load()?, copy.0.path().join("model.safetensors"));
        let overwrite_weights = |_, _| {
            let mut file = std::fs::File::options().write(true).open(&weights_path).unwrap();
            file.seek(SeekFrom::End(-4)).and_then(|_| file.write_all(&[0; 4])).unwrap();
        };
        let run = model.run().cache(directory.path()).progress(overwrite_weights);
        let error = match is_resumable {
            true => run.read_resumably(2, directory.path(), &["the sea"], &[], &[1]).err(),
            false => run.read(&["the sea"], &[1]).err(),
        };
        assert_names(error, "model.safetensors: the file was modified");
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    }
    Ok(())
}

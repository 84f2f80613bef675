//! Saved vectors, GGUF and the texts of contrasts.

use conceptology_steering::faer::{mat, row};
use conceptology_steering::store::{Bundle, Precision, Provenance};
use conceptology_steering::{
    ControlVector, Pair, Prompt, Result, Rule, SteeringVector, read_pairs,
};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{assert_error_contains, build_proptest_config};

const GGUF: &[u8] = include_bytes!("../fixtures/control.gguf");

fn import(bytes: &[u8]) -> Result<ControlVector> {
    let file = tempfile::Builder::new().suffix(".gguf").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    ControlVector::load(file)
}

#[test]
fn vectors_keep_their_record_and_are_refused_elsewhere() -> Result<()> {
    let (file, made) = (
        tempfile::NamedTempFile::new().unwrap(),
        Provenance::new().with("model", "a").with("protocol", "default"),
    );
    let vector = SteeringVector::from_contrast(
        mat![[1.0, 0.0], [5.0, 1.0]].as_ref(),
        mat![[0.0, 4.0]].as_ref(),
    )?
    .with_provenance(made.clone())
    .at_block(5);
    vector.save(&file)?;
    assert_eq!(SteeringVector::load(&file)?, vector);
    assert_eq!(vector.block_in(&made)?, 5);
    assert_error_contains(
        vector.block_in(&made.clone().with("model", "b")),
        "made for model a, not b",
    );
    assert_error_contains(
        vector.block_in(&made.with("protocol", "paper")),
        "protocol default, not paper",
    );

    let control = ControlVector::new([vector.clone(), vector.at_block(12)])?;
    control.save(&file)?;
    assert_eq!(ControlVector::load(&file)?, control);
    Bundle::new("translator").save(&file, Precision::F64)?;
    assert_error_contains(SteeringVector::load(&file), "not \"steering vector\"");
    Ok(())
}

#[test]
fn gguf_is_read_and_written_as_the_gguf_package_does() -> Result<()> {
    let (control, file) = (import(GGUF)?, tempfile::NamedTempFile::new().unwrap());
    let found: Vec<_> =
        control.iter().map(|(block, vector)| (block, vector.direction().to_owned())).collect();
    assert_eq!(
        (found, control.rule()),
        (vec![(1, row![1.0, 0.0, 0.0]), (2, row![0.5, -2.0, 3.0])], Rule::Add)
    );
    control.write_gguf(&file, "llama")?;
    assert_eq!(std::fs::read(&file).unwrap(), GGUF);
    let first = ControlVector::new([SteeringVector::new(row![1.0])?.at_block(0)])?;
    assert_error_contains(first.write_gguf(&file, "llama"), "cannot steer block 0");
    // The last 20 bytes are padding.
    (0..GGUF.len() - 20)
        .for_each(|end| assert_error_contains(import(&GGUF[..end]), "is truncated"));
    Ok(())
}

proptest! {
    #![proptest_config(build_proptest_config(2000))]

    #[test]
    fn damaged_gguf_is_refused_or_read_without_a_panic(changes in prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), 0..13_u8, Just(255)]), 1..6)) {
        let mut bytes = GGUF.to_vec();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        if let Ok(control) = import(&bytes) {
            prop_assert!(control.iter().all(|(_, vector)| 4 * vector.width() < bytes.len() && vector.length().is_finite()));
        }
    }
}

#[test]
fn a_directory_of_lines_pairs_them_by_number() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let read = |positive, negative| {
        std::fs::write(directory.path().join("positive.txt"), positive).unwrap();
        std::fs::write(directory.path().join("negative.txt"), negative).unwrap();
        read_pairs(&directory)
    };
    let pair = |positive: &str, negative: &str| Pair {
        prompt: Prompt::None,
        positive: positive.into(),
        negative: negative.into(),
    };
    assert_eq!(read("a\\nb\r\n\r\nc\r\n", "d\n\ne\\\\n")?, [pair("a\nb", "d"), pair("c", "e\\n")]);
    assert_error_contains(read("a\n\nc", "d\ne\nf"), "line 2 is blank in only one");
    assert_error_contains(read("a\nb", "d"), "has 2 lines and negative.txt has 1");
    Ok(())
}

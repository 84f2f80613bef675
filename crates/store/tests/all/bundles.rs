//! Bundles and npy files: round trips, other tools' files, and damaged ones.

use conceptology_store::faer::{Mat, mat};
use conceptology_store::*;
use proptest::prelude::*;

use crate::{build_proptest_config, create_temporary_path, encode_npy};

fn build_sample() -> Bundle {
    let mut bundle = Bundle::new("sample");
    bundle.provenance = Provenance::new().with("model", "a \"quoted\" naïve name").with("block", 3);
    bundle.labels = vec!["first".into(), "second".into()];
    bundle.insert("a", mat![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    bundle.insert("b", mat![[0.5], [-0.25]]);
    bundle
}

fn encode_safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

proptest! {
    #![proptest_config(build_proptest_config(32))]

    #[test]
    fn matrices_come_back_exactly(values in prop::collection::vec(-1e300..1e300, 36), rows in 0..=6usize, columns in 1..=6usize) {
        let matrix = Mat::from_fn(rows, columns, |i, j| values[6 * i + j]);
        let (_directory, path) = create_temporary_path("file");
        let mut bundle = Bundle::new("any");
        bundle.insert("rows", matrix.clone());
        bundle.save(&path, Precision::F64)?;
        prop_assert_eq!(Bundle::load(&path)?, bundle);
        write_npy(&path, matrix.as_ref())?;
        prop_assert_eq!(read_npy(&path)?, matrix);
    }
}

#[test]
fn a_bundle_keeps_its_record_and_always_gives_the_same_bytes() -> Result<()> {
    let (_directory, path) = create_temporary_path("new/directory/file.safetensors");
    build_sample().save(&path, Precision::F32)?;
    let first = std::fs::read(&path).unwrap();
    Bundle::load_kind(&path, "sample")?.save(&path, Precision::F32)?;
    assert_eq!((Bundle::load(&path)?, std::fs::read(&path).unwrap()), (build_sample(), first));
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
    assert!(matches!(Bundle::load_kind(&path, "translator"), Err(Error::WrongKind { .. })));
    Ok(())
}

#[test]
fn a_refused_save_leaves_the_old_file() -> Result<()> {
    let (_directory, path) = create_temporary_path("file.safetensors");
    build_sample().save(&path, Precision::F64)?;
    let mut mislabelled = build_sample();
    mislabelled.labels.pop();
    assert!(matches!(mislabelled.save(&path, Precision::F64), Err(Error::LabelCount { .. })));
    assert_eq!(Bundle::load(&path)?, build_sample());
    Ok(())
}

#[test]
fn other_tools_files_are_read() -> Result<()> {
    let (_directory, path) = create_temporary_path("file");
    let header = r#"{"h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},"b":{"dtype":"BF16","shape":[2,1],"data_offsets":[4,8]}}"#;
    write_atomically(&path, &encode_safetensors(header, &[0, 0x3c, 0, 0xc0, 0x80, 0x3f, 0, 0xc0]))?;
    let mut bundle = Bundle::load(&path)?;
    assert_eq!((bundle.take("h")?, bundle.take("b")?), (mat![[1.0, -2.0]], mat![[1.0], [-2.0]]));

    let floats: Vec<u8> =
        [1_f32, 2.0, 3.0, 4.0, 5.0, 6.0].iter().flat_map(|value| value.to_be_bytes()).collect();
    write_atomically(&path, &encode_npy(">f4", "True", "(2, 3)", &floats))?;
    assert_eq!(read_npy(&path)?, mat![[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]);
    write_atomically(&path, &encode_npy("<f2", "False", "(2,)", &[0, 0x3c, 0, 0xc0]))?;
    assert_eq!(read_npy(&path)?, mat![[1.0, -2.0]]);
    Ok(())
}

#[test]
fn integer_and_boolean_matrices_are_read() -> Result<()> {
    let (_directory, path) = create_temporary_path("file");
    for (descr, dtype, size, expected) in [
        ("<i8", "I64", 8, -1.0),
        ("<i4", "I32", 4, -1.0),
        ("<i2", "I16", 2, -1.0),
        ("|i1", "I8", 1, -1.0),
        ("<u8", "U64", 8, u64::MAX as f64),
        ("<u4", "U32", 4, 4_294_967_295.0),
        ("<u2", "U16", 2, 65_535.0),
        ("|u1", "U8", 1, 255.0),
        ("|b1", "BOOL", 1, 1.0),
    ] {
        let data = [vec![0; size], vec![if dtype == "BOOL" { 1 } else { 0xff }; size]].concat();
        write_atomically(&path, &encode_npy(descr, "False", "(2, 1)", &data))?;
        assert_eq!(read_npy(&path)?, mat![[0.0], [expected]], "{descr}");
        let header = format!(
            r#"{{"x":{{"dtype":"{dtype}","shape":[2,1],"data_offsets":[0,{}]}}}}"#,
            2 * size
        );
        write_atomically(&path, &encode_safetensors(&header, &data))?;
        assert_eq!(Bundle::load(&path)?.take("x")?, mat![[0.0], [expected]], "{dtype}");
    }
    Ok(())
}

#[test]
fn a_file_truncated_anywhere_is_refused() -> Result<()> {
    let (_directory, path) = create_temporary_path("file");
    build_sample().save(&path, Precision::F32)?;
    let bundle = std::fs::read(&path).unwrap();
    for whole in [bundle, encode_npy("<f8", "False", "(2, 2)", &[0; 32])] {
        for length in 0..whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            assert!(matches!(
                (Bundle::load(&path), read_npy(&path)),
                (Err(Error::Malformed { .. }), Err(Error::Malformed { .. }))
            ));
        }
    }
    Ok(())
}

#[test]
fn unusable_files_are_refused_with_the_reason() {
    let (_directory, path) = create_temporary_path("file");
    let refusal = |bytes: Vec<u8>| {
        std::fs::write(&path, &bytes).unwrap();
        if bytes[0] == 0x93 {
            read_npy(&path).unwrap_err()
        } else {
            Bundle::load(&path).unwrap_err()
        }
        .to_string()
    };
    for (bytes, expected) in [
        (
            encode_safetensors(
                r#"{"x":{"dtype":"F32","shape":[9,9],"data_offsets":[0,4]}}"#,
                &[0; 4],
            ),
            "damaged",
        ),
        (encode_npy("<c8", "False", "(1, 1)", &[0; 8]), "not real numbers"),
        (encode_npy("<f4", "False", "(2, 1, 1)", &[0; 8]), "shape [2, 1, 1]"),
        (encode_npy("<f8", "False", "(1000000, 1000000)", &[0; 8]), "exceeds its 8 bytes"),
        (
            encode_safetensors(
                r#"{"x":{"dtype":"F8_E5M2","shape":[4],"data_offsets":[0,4]}}"#,
                &[0; 4],
            ),
            "not integers or floats",
        ),
        (
            encode_safetensors(
                r#"{"x":{"dtype":"F32","shape":[0,9999999999999],"data_offsets":[0,0]}}"#,
                &[],
            ),
            "shape [0, 9999999999999]",
        ),
        (
            encode_safetensors(r#"{"__metadata__":{"conceptology":"{\"format\":2}"}}"#, &[]),
            "format version 2",
        ),
    ] {
        let message = refusal(bytes);
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[cfg(unix)]
#[test]
fn a_reader_never_sees_a_file_change() -> Result<()> {
    let (_directory, path) = create_temporary_path("file");
    write_atomically(&path, b"old")?;
    let reader = std::fs::File::open(&path).unwrap();
    write_atomically(&path, b"new")?;
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    Ok(())
}

#[test]
fn one_matrix_can_be_read_from_among_other_tensors() -> Result<()> {
    let (_directory, path) = create_temporary_path("file");
    let header = r#"{"ids":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},"h":{"dtype":"F16","shape":[1],"data_offsets":[1,3]}}"#;
    write_atomically(&path, &encode_safetensors(header, &[7, 0, 0x3c]))?;
    assert_eq!(Bundle::load_only(&path, "h")?.take("h")?, mat![[1.0]]);
    assert!(Bundle::load_only(&path, "x").unwrap_err().to_string().contains(r#"["h", "ids"]"#));
    Ok(())
}

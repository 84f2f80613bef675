//! The tensor reader: element order, label types, and limits.

use std::io::{Cursor, Write};

use conceptology_store::faer::{Mat, mat};
use conceptology_store::{Columns, Labelled, Result, RowGroups, TensorFile, read_npy, write_npy};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::{assert_error_contains, create_temporary_path, encode_npy, write_temporary_file};

fn encode_npz(array: &[u8], method: CompressionMethod) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    writer.start_file("x.npy", SimpleFileOptions::default().compression_method(method)).unwrap();
    writer.write_all(array).unwrap();
    writer.finish().unwrap().into_inner()
}

#[test]
fn an_npz_array_with_one_id_for_each_row_labels_the_rows() -> Result<()> {
    let matrix = encode_npy("<f8", "False", "(2, 1)", &[1.5, 2.5].map(f64::to_le_bytes).concat());
    for (ids, expected) in [(&[7_i64, 3][..], &["7", "3"][..]), (&[7, 3, 5], &[])] {
        let id_bytes = Vec::from_iter(ids.iter().flat_map(|id| id.to_le_bytes()));
        let id_array = encode_npy("<i8", "False", &format!("({},)", ids.len()), &id_bytes);
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, array) in [("x.npy", &matrix), ("ids.npy", &id_array)] {
            writer.start_file(name, SimpleFileOptions::default()).unwrap();
            writer.write_all(array).unwrap();
        }
        let (_directory, path) =
            write_temporary_file("rows.npz", writer.finish().unwrap().into_inner());
        assert_eq!(Labelled::read(&path, Some("x"))?.labels, expected);
    }
    Ok(())
}

#[test]
fn a_written_npy_has_an_aligned_header_and_rows_in_order() -> Result<()> {
    let (_directory, path) = create_temporary_path("rows.npy");
    // The row count is not a multiple of the decoder's tile height.
    let rows = Mat::from_fn(131, 3, |row, column| (3 * row + column) as f64);
    write_npy(&path, rows.as_ref())?;
    let header =
        format!("{:117}\n", "{'descr': '<f8', 'fortran_order': False, 'shape': (131, 3, ), }");
    let data = Vec::from_iter((0..393).flat_map(|value| f64::from(value).to_le_bytes()));
    let expected = [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &data].concat();
    assert_eq!(std::fs::read(&path).unwrap(), expected);
    assert_eq!(read_npy(&path)?, rows);
    Ok(())
}

#[test]
fn float_tensors_are_row_major_whatever_the_stored_order() -> Result<()> {
    let data = Vec::from_iter((0..12_u8).flat_map(|value| f32::from(value).to_be_bytes()));
    let (_directory, path) =
        write_temporary_file("x.npy", encode_npy(">f4", "True", "(2, 3, 2)", &data));
    let tensor = TensorFile::open(&path)?.read_float_tensors()?.remove("array").unwrap();
    assert_eq!(tensor.shape, [2, 3, 2]);
    assert_eq!(tensor.values, [0_u8, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11].map(f32::from));

    let (_directory, path) =
        write_temporary_file("x.npy", encode_npy("|V2", "False", "(1,)", &[0, 0xc0]));
    assert_eq!(TensorFile::open(&path)?.read_matrix("array")?, mat![[-2.0]]);
    assert_error_contains(TensorFile::open(&path)?.read_matrix("y"), "no matrix is named \"y\"");

    let (_directory, path) =
        write_temporary_file("x.npy", encode_npy("<i2", "False", "(1,)", &[0; 2]));
    assert_error_contains(
        TensorFile::open(&path)?.read_float_tensors(),
        "`array` holds I16, not floats",
    );
    Ok(())
}

#[test]
fn labels_are_read_from_strings_and_numbers() -> Result<()> {
    let read_groups = |descriptor: &str, data: &[u8]| {
        let (_directory, path) =
            write_temporary_file("g.npy", encode_npy(descriptor, "False", "(1,)", data));
        RowGroups::read(path, 1, &Columns::default()).map(|found| found.groups)
    };
    assert_eq!(read_groups("<U2", &[0x2b, 0x73, 0, 0, 0, 0, 0, 0])?, ["猫"]);
    assert_eq!(read_groups(">U2", &[0, 0, 0, b'a', 0, 0, 0, b'b'])?, ["ab"]);
    assert_eq!(read_groups("|S4", b"cat\0")?, ["cat"]);
    assert_eq!(read_groups("<i8", &i64::MAX.to_le_bytes())?, [i64::MAX.to_string()]);
    assert_eq!(read_groups("<f4", &2.5_f32.to_le_bytes())?, ["2.5"]);
    assert_error_contains(read_groups("|O", &[0; 8]), ".astype(str)");
    assert_error_contains(read_groups("<U1", &[0xff; 4]), "invalid Unicode");
    Ok(())
}

#[test]
fn an_npz_entry_with_a_changed_byte_is_refused() {
    let mut bytes =
        encode_npz(&encode_npy("|u1", "False", "(4,)", b"data"), CompressionMethod::Stored);
    let offset = bytes.windows(4).position(|window| window == b"data").unwrap();
    bytes[offset] ^= 1;
    let (_directory, path) = write_temporary_file("x.npz", bytes);
    assert_error_contains(Labelled::read(path, None), "tensor `x` has unreadable data");
}

#[test]
fn only_a_labelled_matrix_may_compress_as_zeros_do() -> Result<()> {
    let zeros = encode_npy("<f8", "False", "(512, 512)", &vec![0; 2 << 20]);
    let (_directory, path) =
        write_temporary_file("x.npz", encode_npz(&zeros, CompressionMethod::Deflated));
    assert_error_contains(TensorFile::open(&path), "exceeds 16 times the file's");
    assert_eq!(Labelled::read(path, None)?.rows.shape(), (512, 512));
    Ok(())
}

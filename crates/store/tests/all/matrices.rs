//! Matrices as NumPy, pandas and torch write them, from `tests/oracles/make_interchange_fixtures.py`.

use conceptology_store::faer::{Mat, mat};
use conceptology_store::{Columns, Labelled, PairBy, Result, RowGroups};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::{assert_error_contains, build_proptest_config, write_temporary_file};

const FILES: [&str; 9] = [
    "f16.npy",
    "fortran.npy",
    "labelled.npz",
    "compressed.npz",
    "numpy.csv",
    "bf16.safetensors",
    "labelled.csv",
    "labelled-excel.csv",
    "labelled-utf16.tsv",
];

fn read_csv(text: &str) -> Result<Labelled> {
    Labelled::read(write_temporary_file("rows.csv", text).1.as_path(), None)
}

#[test]
fn every_format_gives_the_same_rows() -> Result<()> {
    for name in FILES {
        let found = Labelled::read(format!("tests/fixtures/{name}"), None)?;
        assert_eq!(found.rows, mat![[1.5, -2.0, 0.25], [4.0, 0.0, 96.0]], "{name}");
        let labels: &[&str] =
            if name.starts_with("labelled") { &["cat", "猫, small"] } else { &[] };
        assert_eq!(found.labels, labels, "{name}");
    }
    Ok(())
}

#[test]
fn a_title_a_header_and_blank_rows_are_not_data() -> Result<()> {
    for text in [
        "1.5,2\n3,4",
        "x,y\n1.5,2\n\n,\n3,4\n",
        "My rows\n\nx;y\r\n1,5;2\r\n3;4\r\n",
        "Sample ID,x,y\n7,1.5,2\n8,3,4",
        "x,y\n1,1.5,2\n2,3,4",
        "name,1.5,2\nage,3,4",
        "0,1\n1.5,2\n3.0,4",
        "1,2\n1.5,2\n3.0,4",
    ] {
        assert_eq!(read_csv(text)?.rows, mat![[1.5, 2.0], [3.0, 4.0]], "{text:?}");
    }
    Ok(())
}

#[test]
fn a_gap_is_an_error_and_never_shifts_a_row() -> Result<()> {
    assert_error_contains(read_csv("1,2,3\n4,,6\n7,8,9"), "line 2");
    assert_error_contains(read_csv("1,2,3\n4,5\n7,8,9"), "line 2");
    assert_error_contains(read_csv("1,2,3\n4,n/a,6\n7,8,9"), "\"n/a\" is not a number");
    // Nor is a damaged first row taken for a header.
    assert_error_contains(read_csv("1,,\n4,5,6\n7,8,9"), "line 1");
    assert_error_contains(read_csv("a,NA,NA\nb,5,6\nc,8,9"), "line 1");
    assert_error_contains(
        read_csv(&(0..10).map(|row| format!("{row},0.5\n")).collect::<String>()),
        "could be ids",
    );
    assert_error_contains(read_csv("a,1\nb,2")?.pair_with(read_csv("a,1\na,2")?), "has no partner");
    Ok(())
}

/// Twelve rows under `header`. In `template`, `X` and `Y` are the features, `I` is the row index,
/// `K` is an id in no order and `C` is a class.
fn fill_template(header: &str, template: &str) -> String {
    let format_row = |row: usize| {
        let cells = [
            ("X", format!("{row}.5")),
            ("Y", format!("-{row}.25")),
            ("I", row.to_string()),
            ("K", (100 + row * 5 % 12).to_string()),
            ("C", (row % 2).to_string()),
        ];
        cells.iter().fold(format!("{template}\n"), |line, (key, cell)| line.replace(key, cell))
    };
    format!("{header}\n{}", String::from_iter((0..12).map(format_row)))
}

fn build_template_features() -> Mat<f64> {
    Mat::from_fn(12, 2, |row, column| [row as f64 + 0.5, -(row as f64) - 0.25][column])
}

#[test]
fn columns_of_ids_splits_and_labels_are_never_features() -> Result<()> {
    for (header, template, second_label) in [
        (",id,a,b", "I,K,X,Y", "105"),
        ("Unnamed: 0.1,Unnamed: 0,a,b", "I,I,X,Y", "1"),
        ("a,sampleId,b", "X,K,Y", "105"),
        ("a,b,id", "X,Y,K.0", "105"),
        ("id,timestamp,a,b", "K,17000K.5,X,Y", "105"),
        ("0,1,label", "X,Y,C", "1"),
        ("a,b,y", "X,Y,C", "1"),
        ("a,fold,b,target,sentence", "X,C,Y,I.75,text K", "text 105"),
        ("split,doc_id,item,a,b", "train,C,wK,X,Y", "w105"),
        ("", "train,wK,X,Y", "w105"),
        ("", "X,Y,wK", "w105"),
        ("", "#tagK,X,Y", "#tag105"),
        ("id,refractive index,b", "K,X,Y", "105"),
        ("# id a b", "K X Y", "105"),
        ("# id,a,b", "K.000e+00,X,Y", "105"),
    ] {
        let found = read_csv(&fill_template(header, template))?;
        assert_eq!(found.rows, build_template_features(), "{header} over {template}");
        assert_eq!(found.labels[1], second_label, "{header} over {template}");
    }
    Ok(())
}

#[test]
fn a_column_that_could_be_ids_is_refused_until_it_has_a_role() -> Result<()> {
    for (header, template, key) in [
        ("", "K,X,Y", "1"),
        ("", "X,Y,C", "3"),
        ("", "X I.0 Y", "2"),
        ("", "K.000e+00 X Y", "1"),
        ("a,code,b", "X,K,Y", "code"),
        ("a,b,is_test", "X,Y,C", "is_test"),
    ] {
        let (_directory, path) = write_temporary_file("rows.csv", fill_template(header, template));
        assert_error_contains(Labelled::read(&path, None), &format!("--columns ignore={key}"));
        let columns: Columns = format!("ignore={key}").parse().unwrap();
        assert_eq!(
            Labelled::read_with_columns(&path, None, &columns)?.rows,
            build_template_features()
        );
    }
    assert_eq!(read_csv(&fill_template("a,b,c", "X,Y,C.0"))?.rows.ncols(), 3);
    assert_eq!(read_csv(&fill_template("a,b", "I,-I"))?.rows.ncols(), 2);
    assert_eq!(read_csv(&fill_template("a,b,c", "K,C,7"))?.rows.ncols(), 3);
    Ok(())
}

#[test]
fn savetxt_files_are_read_with_their_comments() -> Result<()> {
    for (name, header, template) in [
        ("rows.csv", "", "X Y"),
        ("rows.txt", "# My rows, from layer 3\n# a b", "Xe+00 Ye+00"),
        ("rows.txt", "# 12 2.5", "   X    Y"),
        ("rows.txt", "a b", "X Y"),
        ("rows.txt", "# a\tb", "X\tY"),
    ] {
        let text = fill_template(header, template) + "# a footer\n";
        assert_eq!(
            Labelled::read(write_temporary_file(name, text).1.as_path(), None)?.rows,
            build_template_features(),
            "{header}"
        );
    }
    assert_error_contains(read_csv("1.5 2\n\n3\n4 5.5"), "line 3");
    Ok(())
}

#[test]
fn a_damaged_row_above_the_data_does_not_vanish() {
    assert_error_contains(read_csv("cat,1.5,oops,oops\ndog,1.5,2,3\nhen,4,5,6.5"), "line 1");
    assert_error_contains(read_csv("word,x,y\ncat,oops,oops\ndog,1.5,2\nhen,4,5.5"), "line 2");
}

#[test]
fn one_file_with_ids_pairs_by_position_only_if_they_ascend() -> Result<()> {
    let bare = read_csv(&fill_template("", "X,Y"))?;
    let ascending = read_csv(&fill_template("id,a,b", "itemI,X,Y"))?;
    assert_eq!(bare.pair_rows(&ascending, None)?.method, PairBy::Position);
    let shuffled = read_csv(&fill_template("id,a,b", "itemK,X,Y"))?;
    assert_error_contains(bare.pair_rows(&shuffled, None), "--pair-by position");
    assert_eq!(bare.pair_with(shuffled)?[1], build_template_features());
    Ok(())
}

#[test]
fn groups_and_covariates_keep_their_whole_numbers() -> Result<()> {
    let columns = Columns::default();
    let expected = Vec::from_iter((0..12).map(|row| (row % 2).to_string()));
    for (name, header, template) in [
        ("g.csv", "", "C"),
        ("g.csv", "group", "C"),
        ("g.csv", "id,doc_id", "K,C"),
        ("g.csv", ",0", "I,C"),
    ] {
        let (_directory, path) = write_temporary_file(name, fill_template(header, template));
        assert_eq!(RowGroups::read(path, 12, &columns)?.groups, expected, "{header}");
    }
    for (header, template, column_count) in
        [("", "I", 1), ("length", "K", 1), ("id,length,label,a", "K,I,C,X", 3)]
    {
        let (_directory, path) = write_temporary_file("c.csv", fill_template(header, template));
        assert_eq!(
            Labelled::read_covariates(path, None, &columns)?.rows.shape(),
            (12, column_count)
        );
    }
    let (_directory, path) = write_temporary_file("c.csv", fill_template("length,genre", "I,news"));
    assert_error_contains(
        Labelled::read_covariates(path, None, &columns),
        "\"news\" is not a number",
    );
    Ok(())
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_holds_numeric_columns_or_a_list_of_embeddings() -> Result<(), Box<dyn std::error::Error>>
{
    use parquet::data_type::{DoubleType, Int64Type};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    let list =
        "required group embedding (LIST) { repeated group list { required double element; } }";
    for (features, is_list) in [("required double a; required double b;", false), (list, true)] {
        let (_directory, path) = crate::create_temporary_path("rows.parquet");
        let schema =
            parse_message_type(&format!("message rows {{ required int64 id; {features} }}"))?;
        let mut writer = SerializedFileWriter::new(
            std::fs::File::create(&path)?,
            schema.into(),
            Default::default(),
        )?;
        let mut row_group = writer.next_row_group()?;
        let mut ids = row_group.next_column()?.unwrap();
        ids.typed::<Int64Type>().write_batch(&[7, 3], None, None)?;
        ids.close()?;
        let mut values = [[1.5, 3.0], [2.0, 4.0]].into_iter();
        while let Some(mut column) = row_group.next_column()? {
            let typed = column.typed::<DoubleType>();
            if is_list {
                typed.write_batch(&[1.5, 2.0, 3.0, 4.0], Some(&[1; 4]), Some(&[0, 1, 0, 1]))?;
            } else {
                typed.write_batch(&values.next().unwrap(), None, None)?;
            }
            column.close()?;
        }
        row_group.close()?;
        writer.close()?;
        let found = Labelled::read(&path, None)?;
        assert_eq!(found.rows, mat![[1.5, 2.0], [3.0, 4.0]]);
        assert_eq!(found.labels, ["7", "3"]);
    }
    Ok(())
}

proptest! {
    #![proptest_config(build_proptest_config(1500))]

    #[test]
    fn a_damaged_file_is_refused_or_read_without_a_panic(name in select(&FILES[..]), changes in prop::collection::vec(any::<(Index, u8)>(), 1..4), end: Option<Index>) {
        let mut bytes = std::fs::read(format!("tests/fixtures/{name}"))?;
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        bytes.truncate(end.map_or(bytes.len(), |end| end.index(bytes.len())));
        match Labelled::read(write_temporary_file(name, bytes).1.as_path(), None) {
            Ok(found) => prop_assert!([0, found.rows.nrows()].contains(&found.labels.len())),
            Err(error) => prop_assert!(error.to_string().contains(name)),
        }
    }
}

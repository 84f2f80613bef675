//! Parallel corpora in each supported layout.

use std::fs;
use std::path::{Path, PathBuf};

use conceptology_store::{Columns, CorpusError, Error, ParallelCorpus, Result};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::assert_error_contains;

fn write_file(directory: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

fn read_corpus(path: impl AsRef<Path>, languages: &[&str]) -> Result<ParallelCorpus> {
    let languages = Vec::from_iter(languages.iter().map(|language| language.to_string()));
    ParallelCorpus::read(path, &languages, &Columns::default())
}

fn encode_utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn format_lines(line_count: usize, format_line: impl Fn(usize) -> String) -> String {
    (0..line_count).map(|index| format_line(index) + "\n").collect()
}

#[test]
fn every_layout_and_encoding_gives_the_same_sentences() -> Result<()> {
    let directory = tempdir().unwrap();
    write_file(&directory, "ntrex/news-ref.fra.txt", encode_utf16("« Oui »\r\n Été "));
    for (name, content) in [
        ("ntrex/news-src.eng.txt", "\u{feff}\"Yes, he said\r\nSummer\r\n\r\n"),
        ("ntrex/LICENSE.md", "not a language"),
        ("ntrex/README.txt", "nor this"),
        ("flores/eng_Latn.devtest", "\"Yes, he said\nSummer\n"),
        ("flores/fra_Latn.devtest", "« Oui »\rÉté\r"),
        ("table.csv", "id,FRA,Eng\r\n1,« Oui »,\"\"\"Yes, he said\"\r\n,,\r\n2, Été,Summer\r\n"),
        ("table.TSV", "\neng\tfra\n\"Yes, he said\t« Oui »\n\nSummer\tÉté"),
    ] {
        write_file(&directory, name, content);
    }
    for name in ["ntrex", "flores", "table.csv", "table.TSV"] {
        let corpus = read_corpus(directory.path().join(name), &["eng", "fra"])?;
        let expected = ["\"Yes, he said", "« Oui »", "Summer", "Été"];
        assert_eq!(corpus.get_all_texts(), expected, "{name}");
    }
    assert_eq!(read_corpus(directory.path().join("ntrex"), &[])?.get_languages(), ["fra", "eng"]);
    Ok(())
}

#[test]
fn an_incomplete_or_duplicate_row_is_dropped_and_counted() -> Result<()> {
    let directory = tempdir().unwrap();
    write_file(&directory, "eng.txt", "one\n\nthree\none\nfive\n");
    write_file(&directory, "fra.txt", "un\ndeux\ntrois\nune\ncinq\n");
    let corpus = read_corpus(&directory, &[])?;
    assert_eq!(corpus.get_all_texts(), ["one", "un", "three", "trois", "five", "cinq"]);
    assert!(corpus.to_string().ends_with("(2 incomplete or repeated rows left out)"));
    assert_eq!(corpus.get_concepts()[2].sentences[1].location.line, 5);
    Ok(())
}

#[test]
fn a_duplicate_may_differ_in_case_whitespace_and_punctuation() -> Result<()> {
    let directory = tempdir().unwrap();
    let table = "eng\tfra\nIt rains.\tIl pleut.\nit  RAINS!\tÇa mouille\n";
    let corpus = read_corpus(write_file(&directory, "t.tsv", table), &[])?;
    assert_eq!(corpus.get_all_texts(), ["It rains.", "Il pleut."]);
    assert!(corpus.to_string().ends_with("(1 incomplete or repeated rows left out)"));
    Ok(())
}

#[test]
fn every_layout_gives_the_same_document_ids() -> Result<()> {
    let directory = tempdir().unwrap();
    let format_id = |row: usize| format!("doc{}", row % 13);
    let write_lines = |name: &str, header: &str, format_line: &dyn Fn(usize) -> String| {
        write_file(&directory, name, header.to_owned() + &format_lines(100, format_line));
    };
    for name in ["flat", "ntrex/NTREX-128", "flores/dev", "unrelated/dev"] {
        write_lines(&format!("{name}/eng.txt"), "", &|row| format!("e{row}"));
        write_lines(&format!("{name}/fra.txt"), "", &|row| format!("f{row}"));
    }
    write_lines("flat/DOCUMENT_IDS.tsv", "", &format_id);
    write_lines("ntrex/DOCUMENT_IDS.tsv", "", &format_id);
    write_lines("flores/metadata_dev.tsv", "URL\ttopic\n", &|row| {
        format!("{}\tt{row}", format_id(row))
    });
    write_lines("table.csv", "eng,Document,fra\n", &|row| {
        format!("e{row},{},f{row}", format_id(row))
    });
    let expected = Vec::from_iter((0..100).map(|row| Some(format_id(row))));
    for name in ["flat", "table.csv", "ntrex/NTREX-128", "flores/dev"] {
        let corpus = read_corpus(directory.path().join(name), &[])?;
        let ids = corpus.get_concepts().iter().map(|concept| concept.document_id.clone());
        assert_eq!(Vec::from_iter(ids), expected, "{name}");
    }
    write_file(&directory, "unrelated/DOCUMENT_IDS.tsv", format_lines(99, format_id));
    assert!(!read_corpus(directory.path().join("unrelated/dev"), &[])?.has_documents());
    Ok(())
}

#[test]
fn errors_name_their_cause() {
    let directory = tempdir().unwrap();
    for (name, content) in [
        ("eng.txt", &b"a\nb\nc\n"[..]),
        ("fra.txt", b"a\nb\n"),
        ("zho-CN.txt", b"a\n"),
        ("zho-TW.txt", b"b\n"),
        ("deu.txt", b"Gr\xfc\xdfe"),
    ] {
        write_file(&directory, name, content);
    }
    for (languages, expected) in [
        (&["eng", "fra"][..], "unequal length: eng.txt has 3 lines and fra.txt has 2"),
        (&["eng", "ita"], "language \"ita\" is not among"),
        (&["eng", "zho"], "matches both \"zho-CN\" and \"zho-TW\""),
        (&["eng", "deu"], "deu.txt: the file is not UTF-8"),
        (&["eng"], "at least 2 languages"),
        (&["eng", "ENG"], "appears twice"),
    ] {
        assert_error_contains(read_corpus(&directory, languages), expected);
    }
    assert_error_contains(read_corpus(directory.path().join("missing"), &[]), "cannot read");
    for (name, content, expected) in [
        ("t.csv", "eng,fra\nyes, sir,oui\n", "line 2: the row has 3 cells"),
        ("t.csv", "", "the table is empty"),
        ("t.tsv", "Go away.\tVa-t'en !\nRun.\tCours !", "add a header"),
    ] {
        assert_error_contains(read_corpus(write_file(&directory, name, content), &[]), expected);
    }
    let result = read_corpus(directory.path().join("eng.txt"), &[]);
    assert!(matches!(result, Err(Error::Corpus { cause: CorpusError::SingleColumn, .. })));
}

#[test]
fn columns_of_ids_and_numbers_are_not_languages() -> Result<()> {
    let directory = tempdir().unwrap();
    let table = "sentence_id,score,English,id\ns1,0.5,Good morning,Selamat pagi\n";
    let corpus = read_corpus(write_file(&directory, "t.csv", table), &[])?;
    assert_eq!(corpus.get_languages(), ["english", "id"]);
    Ok(())
}

#[test]
fn metadata_is_detected_by_its_values() -> Result<()> {
    const ROW_COUNT: usize = 40;
    let directory = tempdir().unwrap();
    let format_translations = |row: usize| {
        let name = ["Ana", "Ben", "Eva", "Ian", "Lea", "Max", "Noa", "Tom"][row % 8];
        let city = ["Berlin", "Lima", "Oslo", "Paris", "Rome"][row / 8];
        [format!("{name} lives in {city}."), format!("{name} habite à {city}.")]
    };
    let write_lines = |name: &str, format_line: &dyn Fn(usize, [String; 2]) -> String| {
        let lines = format_lines(ROW_COUNT, |row| format_line(row, format_translations(row)));
        write_file(&directory, name, lines)
    };
    let flat_path = write_lines("flat.jsonl", &|row, [en, fr]| {
        let origin = ["film subtitles", "news"][row % 2];
        let (id, item) = (format!("s{row}"), format!("Item {row}"));
        json!({"ref": id, "en": en, "fr": fr, "split": "train", "origin": origin, "item": item})
            .to_string()
    });
    let nested_path = write_lines("nested.jsonl", &|row, [en, fr]| {
        json!({"id": row, "translation": {"en": en, "fr": fr}}).to_string()
    });
    write_lines("opus/Books.en-fr.en", &|_, [en, _]| en);
    write_lines("opus/Books.en-fr.fr", &|_, [_, fr]| fr);
    write_lines("opus/Books.en-fr.ids", &|row, _| {
        format!("en/a.xml.gz\tfr/a.xml.gz\t{row} 1\t{row}")
    });
    write_lines("opus/Books.en-fr.align", &|row, _| format!("0-0 1-{row}"));
    let expected = Vec::from_iter((0..ROW_COUNT).flat_map(format_translations));
    for path in [flat_path, nested_path, directory.path().join("opus")] {
        let corpus = read_corpus(&path, &[])?;
        assert_eq!(corpus.get_languages(), ["en", "fr"], "{path:?}");
        assert_eq!(corpus.get_all_texts(), expected, "{path:?}");
    }
    Ok(())
}

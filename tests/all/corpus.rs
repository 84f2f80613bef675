//! The built-in corpus, and splitting a corpus. The store crate tests the file formats.

use anyhow::Result;
use conceptology::pipeline::corpus::Corpus;
use conceptology_store::Columns;

use crate::{TestDirectory, assert_error_contains};

#[test]
fn the_built_in_corpus_has_600_distinct_concepts_in_four_languages() -> Result<()> {
    let corpus = Corpus::load_built_in(&[])?;
    let expected = "built-in (model-written): 600 of 600 concepts in eng, fra, spa, deu";
    assert_eq!(corpus.to_string(), expected);
    let split = corpus.split_concepts(0)?;
    assert_eq!((split.fit.len(), split.held_out.len()), (420, 180));
    Ok(())
}

#[test]
fn fit_and_held_out_concepts_share_no_document() -> Result<()> {
    let directory = TestDirectory::new();
    let read_corpus = |document_count: usize| {
        let rows = (0..100).map(|row| format!("e{row},{},f{row}\n", row % document_count));
        let table = format!("eng,Document,fra\n{}", rows.collect::<String>());
        Corpus::read(&directory.write("corpus.csv", table), &[], &Columns::default())
    };
    let corpus = read_corpus(13)?;
    for seed in 0..5 {
        let split = corpus.split_concepts(seed)?;
        // 30 concepts, rounded to whole documents of 7 or 8.
        assert!((25..=35).contains(&split.held_out.len()));
        for held_out in &split.held_out {
            assert!(split.fit.iter().all(|fit| fit % 13 != held_out % 13));
        }
    }
    assert_error_contains(read_corpus(1)?.split_concepts(0), "too few documents");
    Ok(())
}

#[test]
fn a_corpus_with_too_few_concepts_is_an_error() -> Result<()> {
    let corpus = Corpus::load_built_in(&[])?;
    assert_error_contains(corpus.clone().take_first(601), "601 concepts were requested");
    assert_error_contains(
        corpus.take_first(39)?.split_concepts(0),
        "at least 40 concepts are needed",
    );
    Ok(())
}

//! The typed form of provenance, and its format-1 keys.

use conceptology_store::{Provenance, ProvenanceFields};

#[test]
fn every_field_has_its_format_1_key() {
    let entries = [
        ("block", "5"),
        ("chat", "true"),
        ("family", "llama"),
        ("job", "ab12"),
        ("labels", "line"),
        ("model", "a"),
        ("model_hint", "qwen2"),
        ("pooling", "last"),
        ("protocol", "paper"),
        ("revision", "c0ffee"),
        ("rule", "ablate"),
        ("shard", "1/4"),
        ("source.block", "2"),
        ("target.model", "b"),
        ("weights", "0f"),
    ];
    let fields = ProvenanceFields {
        model: Some("a"),
        weights: Some("0f"),
        revision: Some("c0ffee"),
        family: Some("llama"),
        model_hint: Some("qwen2"),
        block: Some(5),
        protocol: Some("paper"),
        pooling: Some("last"),
        chat: Some(true),
        rule: Some("ablate"),
        has_line_labels: Some(true),
        job: Some("ab12"),
        shard: Some("1/4"),
        source: Some(Box::new(ProvenanceFields { block: Some(2), ..Default::default() })),
        target: Some(Box::new(ProvenanceFields { model: Some("b"), ..Default::default() })),
    };
    let provenance = Provenance::from(fields.clone());
    assert_eq!(Vec::from_iter(provenance.iter()), entries);
    assert_eq!(provenance.get_fields(), fields);
}

#[test]
fn a_malformed_value_is_kept_but_is_unknown_and_fails_a_check() {
    let malformed = Provenance::new().with("block", "five").with("chat", "yes");
    assert_eq!(malformed.get_fields(), ProvenanceFields::default());
    assert_eq!(malformed.clone().with_fields(&malformed.get_fields()), malformed);

    let valid = Provenance::new().with_block(5);
    let get_message =
        |recorded: &Provenance, in_use| recorded.check(in_use).unwrap_err().to_string();
    assert!(get_message(&malformed, &valid).contains("does not record the block"));
    assert!(get_message(&valid, &malformed).contains("made for block 5, not five"));
}

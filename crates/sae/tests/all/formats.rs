//! Files of every format, against the packages that define them.

use conceptology_sae::{Architecture, Dictionary, Loading, Sae};

use crate::{
    assert_close, assert_error_contains, fixture, flatten_matrix, oracle_list, oracle_matrix,
};

pub const GEMMA: &str = "gemma-scope-2b-pt-res/layer_12/width_16k/average_l0_82/params.npz";
pub const GEMMA_EMBEDDING: &str =
    "gemma-scope-2b-pt-res/embedding/width_4k/average_l0_6/params.npz";
const GEMMA_2: &str =
    "gemma-scope-2-1b-pt/resid_post/layer_7_width_16k_l0_small/params.safetensors";
pub const QWEN: &str = "SAE-Res-Qwen3-1.7B-Base-W32K-L0_3/layer14.sae.pt";
pub const QWEN_VIEWS: &str = "SAE-Res-Qwen3-1.7B-Base-W32K-L0_3/layer15.sae.pt";
const GROUP_MAX: &str = "sparsify/groupmax/layers.2.mlp";

fn every_sae() -> impl Iterator<Item = (String, Sae)> {
    let saelens = fixture("saelens").read_dir().unwrap();
    let saelens: Vec<_> =
        saelens.map(|entry| format!("saelens/{}", entry.unwrap().file_name().display())).collect();
    assert_eq!(saelens.len(), 14);
    let others =
        ["sparsify/topk/layers.10", GROUP_MAX, GEMMA, GEMMA_EMBEDDING, GEMMA_2, QWEN, QWEN_VIEWS];
    saelens.into_iter().chain(others.map(String::from)).map(|name| {
        let sae = Loading::new().input_scale(2.0).load(fixture(&name));
        (name, sae.unwrap())
    })
}

#[test]
fn encodings_and_reconstructions_match_each_formats_own_package() {
    let inputs = oracle_matrix("inputs");
    for (name, sae) in every_sae() {
        let codes = sae.encode(inputs.as_ref()).unwrap();
        for (part, found) in [("codes", codes.to_dense()), ("decoded", sae.decode(&codes).unwrap())]
        {
            let what = format!("{name}:{part}");
            assert_close(
                &flatten_matrix(found.as_ref()),
                &flatten_matrix(oracle_matrix(&what).as_ref()),
                1e-5,
                &what,
            );
        }
    }
}

/// `tests/oracles/check_saved_saes.py` sets `SAVED_SAES`, and opens the same files in sae-lens.
#[test]
fn what_is_saved_loads_again_unchanged() {
    let scratch = tempfile::tempdir().unwrap();
    let directory = std::env::var_os("SAVED_SAES").map_or(scratch.path().to_owned(), Into::into);
    for (name, sae) in every_sae() {
        let path = directory.join(&name);
        if name == GROUP_MAX {
            assert_error_contains(sae.save(&path), "no GroupMax");
            assert!(!path.exists());
        } else {
            sae.save(&path).unwrap();
            assert_eq!(Sae::load(&path).unwrap(), sae, "{name}");
        }
    }
}

#[test]
fn evaluation_matches_sae_lens() {
    let sae = Sae::load(fixture("saelens/standard")).unwrap();
    let found = sae.evaluate(oracle_matrix("inputs").as_ref()).unwrap();
    let found = [found.unexplained_variance, found.l0, found.dead_features as f64];
    assert_close(&found, &oracle_list("evaluation"), 1e-5, "evaluation");
}

#[test]
fn an_sae_tells_its_model_and_block() {
    for (name, model, block) in [
        ("saelens/standard", Some("gpt2"), Some(5)),
        ("saelens/old_standard", Some("gpt2-small"), Some(7)),
        ("saelens/old_topk", Some("gpt2-small"), None),
        ("sparsify/topk/layers.10", None, Some(10)),
        (GROUP_MAX, None, None),
        (GEMMA, Some("google/gemma-2-2b"), Some(12)),
        (GEMMA_EMBEDDING, Some("google/gemma-2-2b"), None),
        (GEMMA_2, Some("google/gemma-3-1b-pt"), Some(7)),
        (QWEN, Some("Qwen/Qwen3-1.7B-Base"), Some(14)),
    ] {
        let sae = Sae::load(fixture(name)).unwrap();
        assert_eq!((sae.origin().model.as_deref(), sae.origin().block()), (model, block), "{name}");
    }
    let old = Sae::load(fixture("saelens/old_standard")).unwrap();
    assert_eq!(old.origin().training_tokens, Some(300_000_000));
}

#[test]
fn a_directory_a_config_and_the_weights_name_the_same_sae() {
    for (path, same) in [
        ("saelens/gated", "saelens/gated/cfg.json"),
        ("saelens/gated", "saelens/gated/sae_weights.safetensors"),
        ("sparsify/topk", "sparsify/topk/layers.10/sae.safetensors"),
        ("gemma-scope-2b-pt-res/layer_12", GEMMA),
        ("gemma-scope-2-1b-pt", GEMMA_2),
    ] {
        assert_eq!(Sae::load(fixture(path)).unwrap(), Sae::load(fixture(same)).unwrap());
    }
    assert_error_contains(Sae::load(fixture(QWEN).parent().unwrap()), "layer15.sae.pt");
}

#[test]
fn qwen_scopes_k_comes_from_its_config_or_the_caller() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("layer3.sae.pt");
    std::fs::copy(fixture(QWEN), &file).unwrap();
    assert_error_contains(Sae::load(&file), "Loading::k");
    assert_eq!(Dictionary::load(&file).unwrap(), Sae::load(fixture(QWEN)).unwrap().dictionary());
    let with_k = |k| Loading::new().k(k).load(&file);
    assert_eq!(with_k(5).unwrap().architecture(), Architecture::TopK { k: 5 });
    assert_error_contains(with_k(25), "k is 25");

    let config = r#"{"model_type": "topk_sae", "d_model": 8, "d_sae": 24, "k": 4}"#;
    std::fs::write(directory.path().join("config.json"), config).unwrap();
    assert_eq!(Sae::load(&directory).unwrap().architecture(), Architecture::TopK { k: 4 });
}

#[test]
fn centring_can_be_overridden() {
    let inputs = oracle_matrix("inputs");
    let mut shifted = inputs.clone();
    shifted.row_iter_mut().for_each(|row| row.iter_mut().for_each(|value| *value += 3.0));
    let moves = |loading: Loading| {
        let sae = loading.load(fixture("saelens/old_standard")).unwrap();
        let [a, b] = [&inputs, &shifted].map(|rows| sae.encode(rows.as_ref()).unwrap().to_dense());
        flatten_matrix(a.as_ref())
            .iter()
            .zip(flatten_matrix(b.as_ref()))
            .any(|(a, b)| (a - b).abs() > 1e-5)
    };
    assert!(!moves(Loading::new()) && moves(Loading::new().centre_inputs(false)));
}

#[test]
fn the_directories_and_configs_around_a_file_are_read() {
    let scratch = tempfile::tempdir().unwrap();
    let copy = |from: &str, to: &str| {
        let to = scratch.path().join(to);
        std::fs::create_dir_all(to.parent().unwrap()).unwrap();
        std::fs::copy(fixture(from), &to).unwrap();
        to
    };
    copy("sparsify/topk/layers.10/cfg.json", "run/h.4/cfg.json");
    let file = copy("sparsify/topk/layers.10/sae.safetensors", "run/h.4/sae.safetensors");
    std::fs::write(scratch.path().join("run/config.json"), r#"{"model": "gpt2"}"#).unwrap();
    let origin = Sae::load(file).unwrap().origin().clone();
    assert_eq!((origin.model.as_deref(), origin.block()), (Some("gpt2"), Some(4)));

    let in_hub_cache = |repository: &str| {
        let relative_path = "snapshots/0a1b/layer_3/width_16k/average_l0_9/params.npz";
        Sae::load(copy(GEMMA, &format!("models--google--gemma-scope-{repository}/{relative_path}")))
    };
    let hook = |repository| in_hub_cache(repository).unwrap().origin().hook.clone().unwrap();
    assert_eq!(hook("9b-it-res"), "blocks.3.hook_resid_post");
    assert_eq!(hook("2b-pt-mlp"), "blocks.3.hook_mlp_out");
    assert_error_contains(in_hub_cache("2b-pt-transcoders"), "transcoders are not supported");

    let file = copy(GEMMA_2, "transcoder/params.safetensors");
    let config = r#"{"hf_hook_point_in": "before", "hf_hook_point_out": "after"}"#;
    std::fs::write(file.with_file_name("config.json"), config).unwrap();
    assert_error_contains(Sae::load(file), "hf_hook_point_out");
}

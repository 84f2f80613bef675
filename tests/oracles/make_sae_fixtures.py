"""Writes tiny SAEs in each published format, and what the formats' own packages compute from them.

    python tests/oracles/make_sae_fixtures.py

sae-lens and sparsify write their own files. The others are written by json, NumPy, safetensors and
torch in the published layout, and sae-lens reads them back with its loaders for those releases.
"""

import json
import os
import shutil
import warnings
from pathlib import Path
from unittest import mock

os.environ["SPARSIFY_DISABLE_TRITON"] = "1"

import numpy as np
import sae_lens
import sparsify
import torch
from sae_lens.loading import pretrained_sae_loaders as loaders
from safetensors.torch import load_file, save_file
from scipy import optimize, stats

FIXTURES = Path(__file__).resolve().parents[2] / "crates/sae/tests/fixtures"
WIDTH, FEATURES, K = 8, 24, 3
warnings.simplefilter("ignore")
torch.manual_seed(0)
torch.set_grad_enabled(False)
inputs = torch.randn(12, WIDTH) + 0.5
answers = {"inputs": inputs}


def randomised(module):
    """No zero bias, unit row or tied weight is left to hide a mistake."""
    for name, parameter in module.named_parameters():
        values = 0.4 * torch.randn(parameter.shape)
        parameter.copy_(values.abs() if name == "threshold" else values)
    return module


def record(name, codes, decoded):
    assert 0 < codes.count_nonzero() < codes.numel(), name
    answers[f"{name}:codes"], answers[f"{name}:decoded"] = codes.contiguous(), decoded.contiguous()


def record_saelens(name, sae, centre=False):
    mean = inputs.mean(-1, keepdim=True) * centre
    codes = sae.encode(inputs - mean)
    record(name, codes, sae.decode(codes) + mean)


def load(name):
    return sae_lens.SAE.load_from_disk(FIXTURES / name, dtype="float32")


def saelens_files():
    centred = {"center_writing_weights": True}
    cases = {
        "standard": ("Standard", {}),
        "no_subtraction": ("Standard", {"apply_b_dec_to_input": False}),
        "constant_norm": ("Standard", {"normalize_activations": "constant_norm_rescale"}),
        "layer_norm": ("Standard", {"normalize_activations": "layer_norm"}),
        "scaled": ("Standard", {"normalize_activations": "expected_average_only_in"}),
        "centred": ("Standard", {}),
        "bfloat16": ("Standard", {"dtype": "bfloat16"}),
        "topk": ("TopK", {"k": K}),
        "topk_rescaled": ("TopK", {"k": K, "rescale_acts_by_decoder_norm": True}),
        "jumprelu": ("JumpReLU", {}),
        "gated": ("Gated", {}),
    }
    for case, (kind, settings) in cases.items():
        name = f"saelens/{case}"
        config = getattr(sae_lens, f"{kind}SAEConfig")(d_in=WIDTH, d_sae=FEATURES, **settings)
        config.metadata.model_name, config.metadata.hook_name = "gpt2", "blocks.5.hook_resid_post"
        if case == "centred":
            config.metadata.model_from_pretrained_kwargs = centred
        randomised(getattr(sae_lens, f"{kind}SAE")(config)).save_model(FIXTURES / name)
        sae = load(name)
        if case == "scaled":
            # Scaling by hand, so that the answer does not rest on anyone's folding.
            codes = sae.encode(2 * inputs)
            record(name, codes, sae.decode(codes) / 2)
        else:
            record_saelens(name, sae, centre=case == "centred")

    # A training checkpoint holds log_threshold.
    config = sae_lens.JumpReLUTrainingSAEConfig(d_in=WIDTH, d_sae=FEATURES)
    sae = randomised(sae_lens.JumpReLUTrainingSAE(config))
    sae.save_model(FIXTURES / "saelens/jumprelu_training")
    record_saelens("saelens/jumprelu_training", sae)


def old_saelens_files():
    common = {"d_in": WIDTH, "d_sae": FEATURES, "dtype": "torch.float32", "model_name": "gpt2-small"}
    cases = {
        "old_standard": {"hook_point": "blocks.8.hook_resid_pre", "total_training_tokens": 300_000_000},
        "old_topk": {
            "architecture": "standard",
            "activation_fn_str": "topk",
            "activation_fn_kwargs": {"k": 2},
            "hook_name": "blocks.8.hook_mlp_out",
            "normalize_activations": False,
            "sae_lens_version": "3.20.0",
        },
    }
    for case, settings in cases.items():
        folder = FIXTURES / "saelens" / case
        folder.mkdir()
        (folder / "cfg.json").write_text(json.dumps(common | settings))
        save_file(weights() | {"scaling_factor": torch.ones(FEATURES)}, folder / "sae_weights.safetensors")
        record_saelens(f"saelens/{case}", load(f"saelens/{case}"), centre=case == "old_standard")


def sparsify_files():
    cases = {
        "topk/layers.10": {"num_latents": 0, "expansion_factor": FEATURES // WIDTH},
        "groupmax/layers.2.mlp": {"num_latents": FEATURES, "activation": "groupmax"},
    }
    for case, settings in cases.items():
        folder = FIXTURES / "sparsify" / case
        config = sparsify.SparseCoderConfig(k=K, **settings)
        randomised(sparsify.SparseCoder(WIDTH, config)).save_to_disk(folder)
        sae = sparsify.SparseCoder.load_from_disk(folder)
        values, indices, _ = sae.encode(inputs)
        codes = torch.zeros(len(inputs), FEATURES).scatter(1, indices, values)
        record(f"sparsify/{case}", codes, sae.decode(values, indices))


def weights(*more):
    shapes = {"W_enc": (WIDTH, FEATURES), "W_dec": (FEATURES, WIDTH), "b_enc": (FEATURES,), "b_dec": (WIDTH,)}
    tensors = {name: 0.4 * torch.randn(shape) for name, shape in shapes.items()}
    return tensors | {name: torch.rand(FEATURES) for name in more}


def record_release(loader, repository, place, file):
    """Runs one of sae-lens's loaders for the hub on the local files."""

    def local(repo_id, filename, subfolder="", **_):
        return str(FIXTURES / repository / subfolder / filename)

    def shapes(_, filename):
        return {name: list(tensor.shape) for name, tensor in load_file(FIXTURES / repository / filename).items()}

    with mock.patch.multiple(loaders, hf_hub_download=local, get_safetensors_tensor_shapes=shapes):
        config, state, _ = loader(repository, place, cfg_overrides={"d_in": WIDTH, "d_sae": FEATURES})
    sae = sae_lens.SAE.from_dict(loaders.handle_config_defaulting(config))
    sae.load_state_dict(state)
    record_saelens(str(file.relative_to(FIXTURES)), sae)


def new_file(*parts):
    file = FIXTURES.joinpath(*parts)
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def gemma_scope_files():
    repository = "gemma-scope-2b-pt-res"
    places = {
        "layer_12/width_16k/average_l0_82": (np.savez, np.ascontiguousarray),
        "embedding/width_4k/average_l0_6": (np.savez_compressed, np.asfortranarray),
    }
    for place, (save, order) in places.items():
        file = new_file(repository, place, "params.npz")
        save(file, **{name: order(tensor.numpy()) for name, tensor in weights("threshold").items()})
        record_release(loaders.gemma_2_sae_huggingface_loader, repository, place, file)

    repository, place = "gemma-scope-2-1b-pt", "resid_post/layer_7_width_16k_l0_small"
    file = new_file(repository, place, "params.safetensors")
    save_file({name.lower(): tensor for name, tensor in weights("threshold").items()}, file)
    hook = "model.layers.7.output"
    config = {"architecture": "jump_relu", "model_name": "google/gemma-3-1b-pt", "affine_connection": False}
    file.with_name("config.json").write_text(json.dumps(config | {"hf_hook_point_in": hook, "hf_hook_point_out": hook}))
    record_release(loaders.gemma_3_sae_huggingface_loader, repository, place, file)


def qwen_scope_files():
    repository = f"SAE-Res-Qwen3-1.7B-Base-W32K-L0_{K}"
    layouts = {
        "layer14.sae.pt": lambda tensor: tensor.t().contiguous(),
        # torch saves a transposed view with its strides, and a parameter with a wrapper.
        "layer15.sae.pt": lambda tensor: torch.nn.Parameter(tensor.half().t()),
    }
    for name, layout in layouts.items():
        file = new_file(repository, name)
        torch.save({key: layout(tensor) for key, tensor in weights().items()}, file)
        record_release(loaders.qwen_scope_sae_huggingface_loader, repository, name, file)


def refused_files():
    class Call:
        def __reduce__(self):
            return print, ("unpickling ran this",)

    torch.save(weights() | {"extra": Call()}, new_file("refused", "calls_a_function.pt"))
    torch.save({"W_enc": torch.zeros(1).expand(2**20, 2**20)}, new_file("refused", "claims_terabytes.pt"))


def matching_answers():
    rng = np.random.default_rng(0)
    unit = lambda rows: rows / np.linalg.norm(rows, axis=1, keepdims=True)
    # The sides lean different ways, so a few features are everyone's best and most must give way.
    source, target = (rng.normal(size=(count, 6)) + rng.normal(size=6) for count in (150, 190))
    source, target = (rows.astype(np.float32).astype(float) for rows in (source, target))
    cosines = unit(source) @ unit(target).T
    coarse = rng.normal(size=(3, 2)) @ rng.normal(size=(2, 6))
    fineness = ((unit(source) - unit(source) @ np.linalg.pinv(coarse, 1e-9) @ coarse) ** 2).sum(1)
    transfer = cosines.max(1)
    standard = load("saelens/standard")
    codes = standard.encode(inputs)
    error = (standard.decode(codes) - inputs).pow(2).sum() / (inputs - inputs.mean(0)).pow(2).sum()
    answers.update(source=torch.tensor(source).float(), target=torch.tensor(target).float())
    return {
        "assignment": optimize.linear_sum_assignment(cosines, maximize=True)[1].tolist(),
        "square_assignment": optimize.linear_sum_assignment(cosines[:, :150], maximize=True)[1].tolist(),
        "coarse": coarse.ravel().tolist(),
        "fineness": fineness.tolist(),
        "fineness_correlation": [stats.pearsonr(fineness, transfer).statistic],
        "bin_medians": [np.median(transfer[part]) for part in np.array_split(fineness.argsort(), 5)],
        "evaluation": [error.item(), codes.count_nonzero().item() / len(codes), (codes.sum(0) == 0).sum().item()],
    }


def main():
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for write in (saelens_files, old_saelens_files, sparsify_files, gemma_scope_files, qwen_scope_files, refused_files):
        write()
    (FIXTURES / "oracle.json").write_text(json.dumps(matching_answers()) + "\n")
    save_file(answers, FIXTURES / "oracle.safetensors")


if __name__ == "__main__":
    main()

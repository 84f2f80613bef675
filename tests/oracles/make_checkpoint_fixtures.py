"""Writes adapters and checkpoint variants, and what PEFT and transformers compute with them.

It needs the checkpoints of make_model_fixtures.py, so run it after that script:

    python tests/oracles/make_checkpoint_fixtures.py
"""

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from reference import forward, load
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig

Settings = dict[str, Any]

CRATE = Path(__file__).resolve().parents[2] / "crates/residual"
# Relative to the crate, where its tests run.
FIXTURES = Path("tests/fixtures")
OUTPUT = FIXTURES / "checkpoints"
VOCABULARY_SIZE = 24
TIED, UNTIED = "checkpoints/tied", "checkpoints/untied"
IDS = [2 + index * index % 19 for index in range(40)]
PROMPTS = [[5], [3, 9, 4], [7, 7, 2, 11, 20, 7]]
MAX_NEW_TOKENS = 12

TABLES = ["embed_tokens", "lm_head"]
DORA = {"use_dora": True}
NO_TABLES = {"save_embedding_layers": False}
WITH_TABLES = {"save_embedding_layers": True}
TYING = {"ensure_weight_tying": True}
# By name, the base and the arguments of LoraConfig, which targets q_proj unless they say otherwise.
# write_adapter takes out `save_embedding_layers`, `vocabulary_size` and `text_only`.
ADAPTERS: dict[str, tuple[str, Settings]] = {
    "saved-embeddings": (TIED, {"modules_to_save": ["embed_tokens"]}),
    "saved-head": (TIED, {"modules_to_save": ["lm_head"]}),
    "saved-both": (TIED, {"modules_to_save": [*TABLES, "norm"]}),
    "saved-tied": (TIED, {"modules_to_save": ["embed_tokens"], **TYING}),
    "saved-and-original": (TIED, {"modules_to_save": ["embed_tokens"], **WITH_TABLES}),
    "embedding-layers": (TIED, WITH_TABLES),
    "resized-tied": (TIED, {"vocabulary_size": 28}),
    "resized-untied": (UNTIED, {"vocabulary_size": 28, "modules_to_save": TABLES}),
    "adapted-embeddings": (TIED, {"target_modules": ["embed_tokens"]}),
    "adapted-head": (TIED, {"target_modules": ["lm_head", "q_proj"]}),
    "adapted-both": (TIED, {"target_modules": TABLES, **NO_TABLES}),
    "adapted-tied": (TIED, {"target_modules": TABLES, **TYING}),
    "adapted-untied": (UNTIED, {"target_modules": ["lm_head"]}),
    "patterns": (
        TIED,
        {
            "target_modules": r".*\.(?!k_)[a-z]+_proj",
            "use_rslora": True,
            "rank_pattern": {"v_proj": 1, r"layers\.1\..*up_proj": 3},
            "alpha_pattern": {
                "proj": 100,
                "q_proj": 11,
                "^model.layers.1.self_attn.q_proj": 1,
                "^mlp.up_proj": 50,
                "(gate|down)_proj": 0.5,
            },
        },
    ),
    "layers": (TIED, {"layers_to_transform": 1, "init_lora_weights": "mica"}),
    "dora": (TIED, {"target_modules": [*TABLES, "k_proj", "down_proj"], **DORA}),
    "dora-gpt2": ("gpt2", {"target_modules": ["c_attn", "c_proj", "wte"], **DORA}),
    "dora-gpt_neox": ("gpt_neox", {"target_modules": ["query_key_value"], "bias": "lora_only", **DORA}),
    "dora-bert": ("bert", {"target_modules": ["query", "position_embeddings"], **DORA}),
    "dora-xlm-roberta": ("xlm-roberta", {"target_modules": ["position_embeddings"], **DORA}),
    "dora-gemma4": (
        "gemma4",
        {
            "target_modules": ["embed_tokens", "embed_tokens_per_layer", "per_layer_model_projection"],
            **DORA,
            **NO_TABLES,
        },
    ),
    "text-qwen3_5": ("qwen3_5", {"target_modules": ["q_proj", "in_proj_z"], "text_only": True, **DORA}),
    "multimodal-qwen3_5": ("qwen3_5", {"target_modules": ["q_proj", "qkv"]}),
    "multimodal-gemma3": ("gemma3", {}),
}  # fmt: skip

YARN = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0}
ORIGINAL = "original_max_position_embeddings"
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
}
# By name, a checkpoint and changes to its config.json.
CONFIG_VARIANTS: dict[str, tuple[str, Settings]] = {
    "yarn-without-original": (TIED, {"rope_parameters": YARN}),
    "yarn-top-level-original": (TIED, {"rope_parameters": {**YARN, ORIGINAL: 64}, ORIGINAL: 16}),
    "yarn-without-factor": (TIED, {"rope_parameters": {**YARN, "factor": None, ORIGINAL: 32}}),
    "yarn-mscale": (TIED, {"rope_parameters": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.5}}),
    "yarn-untruncated": (TIED, {"rope_parameters": {**YARN, "truncate": False}}),
    "llama3-without-original": (TIED, {"rope_parameters": LLAMA3}),
    "empty-rope-scaling": (TIED, {"rope_parameters": {**YARN, ORIGINAL: 32}, "rope_scaling": {}}),
    "gpt2-aliases": ("gpt2", {"num_attention_heads": 2}),
}  # fmt: skip

GENERATION_CONFIGS: list[Settings] = [
    {},
    {"repetition_penalty": 1.6},
    {"repetition_penalty": 0.6},
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 2},
    {"suppress_tokens": list(range(2, 24, 2))},
    {"begin_suppress_tokens": list(range(2, 20))},
    {"bad_words_ids": [[1], *([index, index] for index in range(2, 24))]},
    {"sequence_bias": [[[6], 1.5], [[6, 8], 9.0]], "repetition_penalty": 1.3},
    {"eos_token_id": list(range(1, 18))},
    {"eos_token_id": list(range(1, 18)), "min_new_tokens": 4, "min_length": 9},
    {"eos_token_id": list(range(1, 18)), "min_length": 5},
    {"forced_eos_token_id": 1, "forced_bos_token_id": 3},
    {"forced_bos_token_id": 3, "begin_suppress_tokens": list(range(2, 20))},
]


def randomize(parameters: list[torch.nn.Parameter]) -> None:
    for parameter in parameters:
        is_scale = parameter.dim() == 1
        parameter.data.copy_(torch.randn_like(parameter) * 0.3 + is_scale)


def write_base(name: str, is_tied: bool) -> None:
    config = LlamaConfig(
        vocab_size=VOCABULARY_SIZE,
        hidden_size=16,
        intermediate_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=128,
        tie_word_embeddings=is_tied,
        eos_token_id=None,
    )
    model = AutoModelForCausalLM.from_config(config)
    randomize(list(model.parameters()))
    model.to(torch.bfloat16).save_pretrained(FIXTURES / name)
    (FIXTURES / name / "generation_config.json").unlink()
    vocabulary = {f"w{index}": index for index in range(VOCABULARY_SIZE)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(FIXTURES / name / "tokenizer.json"), pretty=False)


def compute_outputs(name: str, model: Any) -> dict[str, torch.Tensor]:
    """The mean over IDS at each block, and the last token's logits."""
    sites, logits = forward(model, IDS)
    blocks = [rows.mean(0) for site, rows in sites.items() if site.startswith("block.")]
    outputs = {f"{name}.blocks": torch.stack(blocks)}
    if logits is not None:
        outputs[f"{name}.logits"] = logits[-1:].clone()
    return outputs


def write_adapter(name: str, base: str, settings: Settings) -> Any:
    """Returns the model that PEFT loads from the saved files."""
    settings = {"r": 2, "lora_alpha": 3, "target_modules": ["q_proj"], **settings}
    save_embedding_layers = settings.pop("save_embedding_layers", "auto")
    vocabulary_size = settings.pop("vocabulary_size", None)
    is_text_only = settings.pop("text_only", False)

    def load_base() -> Any:
        if is_text_only:
            return load_causal_model(FIXTURES / base)
        model = load(FIXTURES / base)
        if vocabulary_size:
            model.resize_token_embeddings(vocabulary_size, mean_resizing=False)
        return model

    model = load_base()
    if save_embedding_layers is True or vocabulary_size:
        randomize([model.get_input_embeddings().weight])
    adapted = get_peft_model(model, LoraConfig(**settings))
    randomize([tensor for tensor in adapted.parameters() if tensor.requires_grad])
    directory = OUTPUT / name
    adapted.save_pretrained(directory, save_embedding_layers=save_embedding_layers)
    (directory / "README.md").unlink()
    config_path = directory / "adapter_config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text())) + "\n")
    return PeftModel.from_pretrained(load_base(), directory).eval().get_base_model()


def load_causal_model(directory: Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(
        directory, dtype=torch.float32, attn_implementation="eager"
    ).eval()


def copy_checkpoint(name: str, scratch: Path, changes: Settings) -> Path:
    directory = Path(tempfile.mkdtemp(dir=scratch))
    shutil.copytree(FIXTURES / name, directory, dirs_exist_ok=True)
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | changes))
    return directory


def compute_storage_variants(scratch: Path) -> dict[str, torch.Tensor]:
    """The outputs for other ways to store a checkpoint, which the tests reproduce."""
    both_tables = copy_checkpoint(UNTIED, scratch, {"tie_word_embeddings": True})
    outputs = compute_outputs("tied-config-two-tables", load(both_tables))

    head_only = copy_checkpoint(TIED, scratch, {})
    tensors = load_file(head_only / "model.safetensors")
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight").clone()
    copies = {name: tensor.clone() for name, tensor in tensors.items()}
    save_file(copies, head_only / "model.safetensors", {"format": "pt"})
    outputs |= compute_outputs("head-only", load(head_only))

    # The adapter names TIED as its base.
    model_and_adapter = copy_checkpoint(UNTIED, scratch, {})
    shutil.copytree(OUTPUT / "patterns", model_and_adapter, dirs_exist_ok=True)
    return outputs | compute_outputs("model-and-adapter", load(model_and_adapter))


def generate_completions(scratch: Path, settings: Settings) -> list[list[int]]:
    directory = copy_checkpoint(TIED, scratch, {})
    (directory / "generation_config.json").write_text(json.dumps(settings))
    model = load(directory)
    completions = []
    for prompt in PROMPTS:
        ids = torch.tensor([prompt])
        output = model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=MAX_NEW_TOKENS
        )
        completions.append(output[0, len(prompt) :].tolist())
    return completions


def main() -> None:
    os.chdir(CRATE)
    torch.manual_seed(0)
    shutil.rmtree(OUTPUT, ignore_errors=True)
    write_base(TIED, is_tied=True)
    write_base(UNTIED, is_tied=False)
    outputs: dict[str, torch.Tensor] = {}
    for name, (base, settings) in ADAPTERS.items():
        outputs |= compute_outputs(name, write_adapter(name, base, settings))
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        for name, (base, changes) in CONFIG_VARIANTS.items():
            variant = load(copy_checkpoint(base, scratch, changes))
            outputs |= compute_outputs(name, variant)
        outputs |= compute_storage_variants(scratch)
        generation = [
            {"config": settings, "completions": generate_completions(scratch, settings)}
            for settings in GENERATION_CONFIGS
        ]
    save_file(outputs, OUTPUT / "expected.safetensors")
    cases = {
        "ids": IDS,
        "adapters": list(ADAPTERS),
        "config_variants": CONFIG_VARIANTS,
        "prompts": PROMPTS,
        "max_new_tokens": MAX_NEW_TOKENS,
        "generation": generation,
    }
    (OUTPUT / "expected.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    main()

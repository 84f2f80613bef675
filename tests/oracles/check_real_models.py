"""Checks the command against transformers on real checkpoints: every block, and greedy tokens.

    cargo build --release
    python tests/oracles/check_real_models.py [--device libtorch] [--dtype bf16] [MODEL ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from reference import blocks_of, frame, is_encoder, load, pooled

ROOT = Path(__file__).resolve().parents[2]
MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "openai-community/gpt2", "EleutherAI/pythia-160m", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased",
]
PROMPTS = ["Why is the sea salty?", "Write a short poem about a ferry that left late, and say who was on it.", "Hi"]
# transformers' own f32 is 1e-4 from its f64 in Pythia's late blocks, hence 3e-4 for real models.
# In bf16 the median row is judged: where a late block cancels a sink, a row can be 20% off, as it
# is in transformers' own bf16.
CRITERIA = {"f32": (torch.max, 3e-4), "bf16": (torch.median, 1e-2)}


def sample_texts():
    rows = (ROOT / "examples/data/corpus/nature.tsv").read_text().splitlines()[1:]
    long = " ".join(row.split("\t")[0] for row in rows[:14])
    return rows[0].split("\t") + ["cat", ",", ", and so", "日本語のテキスト 🙂", "3.14159 + x_2  == y", long]


def example(args, name, program, *flags):
    command = [args.binary, program, "--model", name, "--device", args.device, "--dtype", args.dtype, *flags]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def check_rows(args, name, model, tokenizer, folder):
    texts, blocks, errors = sample_texts(), range(len(blocks_of(model))), []
    (folder / "texts.txt").write_text("\n".join(texts))
    for protocol, pooling in [("default", "mean"), ("paper", "last")]:
        expected = pooled(model, tokenizer, texts, protocol)
        example(args, name, "extract", "--texts", folder / "texts.txt", "--blocks", ",".join(map(str, blocks)),
                "--pooling", pooling, "--protocol", protocol, "--force", "--out", folder / "rows.safetensors")
        for site, found in load_file(folder / "rows.safetensors").items():
            errors.append((found - expected[f"{pooling}.{site}"]).norm(dim=1) / expected[f"{pooling}.{site}"].norm(dim=1))
    errors, (summary, tolerance) = torch.cat(errors), CRITERIA[args.dtype]
    print(f"{name}: relative error of a row, median {errors.median():.1e}, largest {errors.max():.1e}", flush=True)
    return bool(summary(errors) < tolerance)


def check_tokens(args, name, model, tokenizer, folder):
    def generate(prompts, *flags):
        (folder / "prompts.txt").write_text("\n".join(prompts))
        chat = ["--chat"] if tokenizer.chat_template else []
        lines = example(args, name, "steer", "--prompts", folder / "prompts.txt", "--max-tokens", "32", "--ids", *chat, *flags)
        return [(line["prompt_ids"], line["ids"]) for line in map(json.loads, lines.splitlines())]

    def expected(prompt):
        ids = frame(model, tokenizer, prompt, "default")[0]
        if tokenizer.chat_template:
            ids = tokenizer.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)["input_ids"]
        return ids, model.generate(torch.tensor([ids]), max_new_tokens=32, do_sample=False, pad_token_id=0)[0, len(ids):].tolist()

    all_expected = [expected(prompt) for prompt in PROMPTS]
    same = {"batched": generate(PROMPTS) == all_expected, "alone": generate(PROMPTS[:1]) == all_expected[:1],
            "uncached": generate(PROMPTS[:1], "--no-kv-cache") == all_expected[:1]}
    print(f"{name}: the same greedy tokens, {[len(new) for _, new in all_expected]} of them: {same}", flush=True)
    return all(same.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="f32", choices=CRITERIA)
    parser.add_argument("--binary", type=Path, default=Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "release/conceptology"))
    args, passed = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        for name in args.models:
            model, tokenizer = load(name), AutoTokenizer.from_pretrained(name)
            passed &= check_rows(args, name, model, tokenizer, Path(folder))
            # In Pythia this word is a sink even after "So", which the reference does not follow.
            (Path(folder) / "word.txt").write_text(" sad")
            example(args, name, "extract", "--texts", Path(folder, "word.txt"), "--blocks", "4", "--force", "--out", Path(folder, "rows.safetensors"))
            if args.dtype == "f32" and not is_encoder(model.config):
                passed &= check_tokens(args, name, model, tokenizer, Path(folder))
    sys.exit(0 if passed else "The results differ.")


if __name__ == "__main__":
    main()

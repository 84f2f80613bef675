"""What is timed. Each cell differs from the first of its kind in one way."""

import json
import random
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from transformers import AutoConfig, AutoTokenizer

from peers import models, statistics

ROOT = Path(__file__).resolve().parents[1]
SMALL, LARGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@dataclass
class Cell:
    name: str
    job: dict
    tuned: dict
    usual: dict = field(default_factory=dict)  # these are slow, and run once


def sentences(folder):
    """Four languages in turn, from NTREX's folder or the built-in corpus."""
    if folder:
        files = [next(folder.glob(f"*.{language}.txt")) for language in ("eng", "fra", "spa", "deu")]
        rows = zip(*(file.read_text().splitlines() for file in files))
    else:
        rows = (line.split("\t") for file in sorted(ROOT.glob("examples/data/corpus/*.tsv")) for line in file.read_text().splitlines()[1:])
    return [text.strip() for row in rows for text in row if len(text.split()) > 2]


def model_cells(args, device, dtype):
    texts, main = sentences(args.ntrex), args.model or SMALL
    tokenizer, scale = AutoTokenizer.from_pretrained(main), 16 if "cuda" in device else 1
    long = tokenizer(" ".join(texts[: 2000 * scale]), add_special_tokens=False, verbose=False).input_ids
    long = [tokenizer.decode(long[first : first + 1000]) for first in range(0, 6000 * scale, 1000)]
    words = list(dict.fromkeys(re.findall(r"\w{3,}", " ".join(texts))))[:10_000]
    prompts = [" ".join(text.split()[:8]) for text in texts[::4]]

    def cell(name, work, tuned, usual={}, model=main):
        block = AutoConfig.from_pretrained(model).num_hidden_layers // 2 - 1
        job = dict(model=model, device=device, dtype=dtype, block=block, work=work)
        return Cell(f"{name}; {Path(model).name.removesuffix('-Instruct')}; {dtype} on {device}", job, tuned, usual)

    def extract(name, texts, **options):
        return cell(f"extract {len(texts):,} {name}", dict(kind="extract", texts=texts), {"tuned transformers": models.tuned}, **options)

    def generate(name, count, vectors, strengths, tokens, model=main):
        width, rng = AutoConfig.from_pretrained(model).hidden_size, random.Random(0)
        directions = [[rng.gauss(0, 1) for _ in range(width)] for _ in range(vectors)]
        work = dict(kind="generate", prompts=prompts[:count], tokens=tokens, conditions=[(v, alpha) for v in directions for alpha in strengths])
        has_llama_cpp = shutil.which("llama-batched-bench") and model == SMALL and vectors == 1
        return cell(name, work, {"generate with a hook": models.hooked}, {"llama.cpp": models.llama_cpp} if has_llama_cpp else {}, model)

    yield extract("sentences", texts[: 200 * scale], usual={"plain transformers": models.plain, "nnsight": models.traced})
    yield extract("sentences", texts[:10])
    yield extract("words", words)
    yield extract("texts of 1,000 tokens", long)
    if not args.model:
        for model, count in [("openai-community/gpt2", 200), ("FacebookAI/xlm-roberta-base", 200), (LARGE, 24)]:
            yield extract("sentences", texts[: count * scale], model=model)
    if args.caa:
        side = lambda item, name: item[f"answer_{name}_behavior"].strip().removesuffix(")")
        items = [[item["question"].strip(), side(item, "matching"), side(item, "not_matching")] for item in json.loads(args.caa.read_text())[: 32 * scale]]
        yield cell(f"contrast of {len(items)} CAA pairs", dict(kind="contrast", items=items), {"tuned transformers": models.tuned})
    for count in (1, 32):
        yield generate(f"generate 32 steered tokens, batch of {count}", count, 1, [0.1], 32)
    if not args.model:
        yield generate("generate 8 steered tokens, batch of 1", 1, 1, [0.1], 8, LARGE)
    yield generate("sweep 5 strengths and 6 vectors, 4 prompts of 8 new tokens", 4, 6, [-0.2, -0.1, 0.1, 0.2, 0.3], 8)


def statistic_cells(scratch):
    for items, width in [(600, 2048), (1500, 768)]:
        rng, folder = np.random.default_rng(0), scratch / str(items)
        shared = rng.normal(size=(items, 50))
        folder.mkdir()
        for name in ("a.npy", "b.npy"):
            np.save(folder / name, shared @ rng.normal(size=(50, width)) + 25 * rng.normal(size=(items, width)))

        def cell(name, statistic, draws, tuned, usual={}):
            return Cell(f"{name}; {items:,} × {width:,}", dict(statistic=statistic, folder=str(folder), draws=draws), tuned, usual)

        yield cell("1,000-draw RSA null", "rsa", 1000, {"tuned NumPy": statistics.rsa})
        if items == 600:
            yield cell("100-draw RSA null", "rsa", 100, {}, {"scipy": statistics.rsa_scipy, "rsatoolbox": statistics.rsa_toolbox})
            yield cell("1,000-draw CKA null", "cka", 1000, {"tuned NumPy": statistics.cka})
            yield cell("1,000-draw retrieval null, refit at rank 100", "retrieval", 1000, {"tuned NumPy": statistics.retrieval})
        rotation = {"scipy, in the rows' span": statistics.rotation_in_span} if items < width else {"scipy": statistics.rotation_scipy}
        yield cell("full-rank rotation on 70% of the rows", "rotation", 1, rotation)
        yield cell("20 covariance-matched draws", "gaussian", 20, {"tuned NumPy": statistics.gaussian})

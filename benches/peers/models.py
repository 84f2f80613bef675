"""transformers as an expert would tune it, and as it is usually called."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/oracles"))
from reference import blocks_of, is_encoder

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def torch_device(job):
    return "cuda:" + job["device"].partition(":")[2] if "cuda" in job["device"] else "cpu"


def load(job, auto=AutoModel, **options):
    model = auto.from_pretrained(job["model"], dtype=DTYPES[job["dtype"]], **options)
    return model.to(torch_device(job)).eval(), AutoTokenizer.from_pretrained(job["model"])


def encode(config, tokenizer, work):
    """Each text's ids, and the span of them to pool."""
    if work["kind"] == "contrast":
        chats = tokenizer.apply_chat_template([[{"role": "user", "content": item[0]}] for item in work["items"]],
                                              add_generation_prompt=True, tokenize=False)
        texts = [chat + item[side] for side in (1, 2) for chat, item in zip(chats, work["items"])]
        return [(ids, len(ids) - 1, len(ids)) for ids in tokenizer(texts, add_special_tokens=False).input_ids]
    texts = work.get("texts") or work["prompts"]
    if is_encoder(config):
        return [(ids, 1, len(ids) - 1) for ids in tokenizer(texts).input_ids]
    prefix = tokenizer("\n").input_ids
    return [(prefix + ids, len(prefix), len(prefix) + len(ids)) for ids in tokenizer(texts, add_special_tokens=False).input_ids]


def pooled(forward, texts, batches, device):
    rows = [None] * len(texts)
    for batch in batches:
        ids, firsts, ends = zip(*(texts[text] for text in batch))
        positions = torch.arange(max(map(len, ids)), device=device)
        padded = torch.tensor([own + [1] * (len(positions) - len(own)) for own in ids], device=device)
        before = lambda limits: positions < torch.tensor(limits, device=device)[:, None]
        counts = before(ends) & ~before(firsts)
        stream = forward(padded, before([len(own) for own in ids])).float()
        for text, row in zip(batch, ((stream * counts[..., None]).sum(1) / counts.sum(1, keepdim=True)).cpu()):
            rows[text] = row
    return torch.stack(rows)


def conclude(work, rows):
    if work["kind"] == "contrast":
        positive, negative = rows.chunk(2)
        rows = (positive - negative).mean(0, keepdim=True)
    return rows[:64].tolist()


def sorted_batches(texts, budget):
    waiting = sorted(range(len(texts)), key=lambda text: -len(texts[text][0]))
    while waiting:
        size = max(1, budget // len(texts[waiting[0]][0]))
        yield waiting[:size]
        waiting = waiting[size:]


def usual_batches(texts):
    return [range(first, min(first + 32, len(texts))) for first in range(0, len(texts), 32)]


def tuned(job):
    """Sorted batches of the best size, no mask in a decoder, and no blocks past the one read."""
    model, tokenizer = load(job, num_hidden_layers=job["block"] + 1)
    if not is_encoder(model.config):
        setattr(model, "ln_f" if hasattr(model, "ln_f") else "norm", torch.nn.Identity())
    if getattr(model.config, "activation_function", None) == "gelu_new":
        for layer in model.h:
            layer.mlp.act = torch.nn.GELU(approximate="tanh")  # the same function, fused
    forward = lambda ids, mask: model(ids, mask if is_encoder(model.config) else None, use_cache=False)[0]
    read = lambda texts, budget: pooled(forward, texts, sorted_batches(texts, budget), model.device)

    def seconds(budget):
        start = time.perf_counter()
        read(sample, budget)
        return time.perf_counter() - start

    texts = encode(model.config, tokenizer, job["work"])
    budgets = [256, 512, 1024, 2048] if model.device.type == "cpu" else [4096, 16384, 65536]
    sample = texts[: max(1, len(texts) * budgets[-1] // sum(len(text[0]) for text in texts))]
    read(sample[:2], 512)
    budget = min(budgets, key=seconds)
    return lambda: conclude(job["work"], read(encode(model.config, tokenizer, job["work"]), budget))


def usual(job, model, tokenizer, forward):
    def read():
        texts = encode(model.config, tokenizer, job["work"])
        return conclude(job["work"], pooled(forward, texts, usual_batches(texts), torch_device(job)))

    return read


def plain(job):
    """Batches of 32 as they come, with all hidden states."""
    model, tokenizer = load(job)
    return usual(job, model, tokenizer, lambda ids, mask: model(ids, mask, output_hidden_states=True).hidden_states[job["block"] + 1])


def traced(job):
    """nnsight, stopping at the block."""
    import nnsight

    model, tokenizer = load(job)
    wrapped = nnsight.NNsight(model)

    def forward(ids, mask):
        with wrapped.trace(ids, mask) as tracer:
            stream = wrapped.layers[job["block"]].output.save()
            tracer.stop()
        return stream

    return usual(job, model, tokenizer, forward)


def hooked(job):
    """generate with a forward hook and a key-value cache, once for each condition."""
    (model, tokenizer), work, step = load(job, AutoModelForCausalLM), job["work"], {}

    def steer(module, inputs, stream):
        counts = step["counts"] if stream.shape[1] > 1 else 1
        return stream + (counts * stream.float().norm(dim=-1, keepdim=True) * step["vector"]).to(stream.dtype)

    def generate():
        texts = encode(model.config, tokenizer, work)
        longest, tensor = max(len(text[0]) for text in texts), lambda rows: torch.tensor(rows, device=model.device)
        left_padded = lambda rows: tensor([[0] * (longest - len(row)) + row for row in rows])
        ids, mask = left_padded([text[0] for text in texts]), left_padded([[1] * end for _, _, end in texts])
        step["counts"], written = left_padded([[1] * (end - first) for _, first, end in texts])[..., None], []
        stop = model.generation_config.eos_token_id
        for vector, alpha in work["conditions"]:
            step["vector"] = alpha * torch.nn.functional.normalize(tensor(vector), dim=0)
            rows = model.generate(ids, attention_mask=mask, max_new_tokens=work["tokens"], do_sample=False, pad_token_id=stop)
            written += [row[: row.index(stop) + 1] if stop in row else row for row in rows[:, longest:].tolist()]
        return written

    blocks_of(model)[job["block"]].register_forward_hook(steer)
    return generate


def llama_cpp(job):
    """Its own benchmark on as many tokens, unsteered. It reports its time, and has no answer to compare."""
    from llama_cpp_files import write_model

    folder, work = tempfile.TemporaryDirectory(), job["work"]
    (model, tokenizer), path = load(job, AutoModelForCausalLM), Path(folder.name, "model.gguf")
    write_model(model, tokenizer, path)
    length = sum(len(text[0]) for text in encode(model.config, tokenizer, work)) // len(work["prompts"])
    flags = {"-npp": length, "-ntg": work["tokens"] - 1, "-npl": len(work["prompts"]), "-c": 8192, "-t": torch.get_num_threads(),
             "--output-format": "jsonl", "-m": path.name}

    def generate():
        command = ["llama-batched-bench", *(str(word) for flag in flags.items() for word in flag)]
        printed = subprocess.run(command, cwd=folder.name, check=True, capture_output=True, text=True)
        return {"seconds": next(json.loads(line)["t"] for line in (printed.stdout + printed.stderr).splitlines() if line.startswith("{"))}

    return generate

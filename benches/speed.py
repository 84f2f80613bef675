"""Times conceptology and its peers in turn, on the same inputs and threads, and checks that they agree.

    python benches/speed.py [--ntrex FOLDER] [--caa FILE] [--only REGEX] [--devices cpu:f32,libtorch:bf16]

It prints a Markdown table. Each side runs in a process of its own, and is timed once loaded and warm.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}

import numpy as np
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from cells import ROOT, SMALL, model_cells, statistic_cells
from peers import models
from peers.limits import limits


def peak_gib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 2**20


class Ours:
    def __init__(self, program, job):
        self.process = subprocess.Popen([program, "--worker"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(json.dumps(job), file=self.process.stdin)

    def run(self):
        print(file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def stop(self):
        self.process.kill()


class Peer:
    def __init__(self, prepare, job):
        @torch.inference_mode()
        def serve(pipe):
            work = prepare(job)
            while pipe.recv():
                start = time.perf_counter()
                answer = work()
                pipe.send((answer["seconds"], None) if isinstance(answer, dict) else (time.perf_counter() - start, answer))

        self.pipe, other_end = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=serve, args=[other_end], daemon=True)
        self.process.start()
        other_end.close()

    def run(self):
        self.pipe.send(True)
        return self.pipe.recv()

    def stop(self):
        self.pipe.send(False)
        self.process.join()


def agreement(job, ours, theirs):
    """How closely the answers agree, in words. It fails if they do not."""
    if theirs is None:
        return "not compared"
    kind, is_exact = job.get("statistic") or job["work"]["kind"], job.get("dtype") != "bf16"
    if kind == "generate":
        # In bf16 a near tie soon sends two greedy texts apart, so only their first tokens are compared.
        same = np.mean([a == b if is_exact else a[0] == b[0] for a, b in zip(ours, theirs, strict=True)])
        assert same >= (0.95 if is_exact else 0.8), f"only {same:.0%} agree"
        return f"{same:.0%} of {'texts' if is_exact else 'first tokens'}"
    error = np.max(np.linalg.norm(np.subtract(ours, theirs), axis=1) / np.linalg.norm(theirs, axis=1))
    # Gaussian draws differ, and a contrast is a small difference between large rows.
    tolerance = {"gaussian": 0.05, "extract": 1e-4 if is_exact else 0.05, "contrast": 1e-3 if is_exact else 0.2}.get(kind, 1e-8)
    assert error < tolerance, f"the answers differ by {error:.1e}"
    return f"{error:.0e}"


def share_of_limit(job, answer, seconds, best):
    """The products of the distinct tokens against the matmul rate; at batch 1, the weights against the bandwidth."""
    if "model" not in job:
        return ""
    config, work, (operations, bandwidth) = AutoConfig.from_pretrained(job["model"]), job["work"], best
    with torch.device("meta"):
        block = sum(weight.numel() for weight in models.blocks_of(AutoModel.from_config(config))[0].parameters())
    texts = [text[0] for text in models.encode(config, AutoTokenizer.from_pretrained(job["model"]), work)]
    if work["kind"] != "generate":
        prefixes = {tuple(ids[: end + 1]) for ids in texts for end in range(len(ids))}
        seen = [len(ids) for ids in texts for _ in ids] if models.is_encoder(config) else list(map(len, prefixes))
        products = block * len(seen) + 2 * config.hidden_size * sum(seen)  # the weights, and attention
        return f"{2 * products * (job['block'] + 1) / seconds / operations:.0%}"
    body, head, written = block * config.num_hidden_layers, config.vocab_size * config.hidden_size, sum(map(len, answer))
    if len(answer) == 1:
        is_narrow = job["dtype"] == "bf16" or job["device"] == "cpu" and config.dtype == torch.bfloat16
        return f"{written * (body + head) * (2 if is_narrow else 4) / seconds / bandwidth:.0%} of bandwidth"
    prompts = sum(map(len, texts)) * (1 + len(work["conditions"])) / 2
    return f"{2 * (body * (prompts + written - len(answer)) + head * written) / seconds / operations:.0%}"


def row(name, peer, own_times, peer_times, *rest):
    ratios = [theirs / ours for ours, theirs in zip(own_times, peer_times)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    cells = [name, f"{statistics.median(own_times):.3g}", peer, f"{statistics.median(ratios):.2f}{spread}", *rest]
    print("| " + " | ".join(cells) + " |", flush=True)


def rested(side):
    """Runs one side once the other's threads, which spin for a while after their work, have stopped."""
    time.sleep(0.5)
    return side.run()


def measure(cell, program, repeats, best=None):
    ours = Ours(program, cell.job)
    ours.run()
    for name, prepare in (cell.tuned | cell.usual).items():
        peer, count = Peer(prepare, cell.job), repeats if name in cell.tuned else 1
        if prepare is models.hooked and len(cell.job["work"]["conditions"]) == 1:
            peer.run()
        theirs, own = zip(*((rested(peer), rested(ours)) for _ in range(count)))
        own_times, answer = [seconds for seconds, _ in own], own[0][1]
        memory = f"{peak_gib(ours.process.pid):.1f}" + (f", {peak_gib(peer.process.pid):.1f}" if theirs[0][1] else "")
        row(cell.name, name, own_times, [seconds for seconds, _ in theirs], share_of_limit(cell.job, answer, statistics.median(own_times), best),
            memory, agreement(cell.job, answer, theirs[0][1]))
        peer.stop()
    ours.stop()


def start_up(extract, scratch, repeats):
    """Whole processes, with the model in the cache and no network."""
    (scratch / "text.txt").write_text("The sea is calm.")
    script = (f"import torch, transformers as t; m = t.AutoModel.from_pretrained({SMALL!r}, num_hidden_layers=15, dtype=torch.float32); "
              f"m(**t.AutoTokenizer.from_pretrained({SMALL!r})('The sea is calm.', return_tensors='pt'))")
    commands = [[extract, "extract", "--model", SMALL, "--texts", "text.txt", "--blocks", "14", "--out", "row.safetensors"], [sys.executable, "-c", script]]

    def seconds(command):
        start = time.perf_counter()
        subprocess.run(command, cwd=scratch, check=True, capture_output=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        return time.perf_counter() - start

    row("start to first activation; SmolLM2-135M; f32 on cpu", "transformers", *zip(*(map(seconds, commands) for _ in range(repeats))), "", "", "")


def build(device, *target):
    features = {"cpu": [], "cuda": ["--features", "cuda"]}.get(device.partition(":")[0], ["--features", "libtorch"])
    command = ["cargo", "build", "--quiet", "--release", "--message-format=json", *target, *features]
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return next(path for line in messages if (path := json.loads(line).get("executable")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ntrex", type=Path, help="a folder of NTREX's files [default: the built-in corpus]")
    parser.add_argument("--caa", type=Path, help="one of CAA's generate_dataset.json files, for the contrast rows")
    parser.add_argument("--devices", default="cpu:f32,libtorch:bf16", help="such as libtorch-cuda:0:bf16,cuda:0:bf16")
    parser.add_argument("--model", help="one chat model, in place of the usual four")
    parser.add_argument("--only", default="", help="a pattern for the names of the rows to run")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--worker", help="benches/speed.rs, if it was built elsewhere")
    args = parser.parse_args()
    chosen = lambda cells: [cell for cell in cells if re.search(args.only, cell.name)]
    worker = lambda device: args.worker or build(device, "--bench", "speed")

    print("| job | seconds | peer | ratio | share of the limit | peak GiB: ours, peer's | answers agree to |\n" + "|---" * 7 + "|")
    notes = []
    for device, _, dtype in (entry.rpartition(":") for entry in args.devices.split(",")):
        if cells := chosen(model_cells(args, device, dtype)):
            program, machine = worker(device), Peer(limits, cells[0].job)
            best = machine.run()[1]
            machine.stop()
            if "cuda" not in device:  # in bf16 too: without its instructions, f32 is the fastest way
                faer = Ours(program, dict(size=2048))
                best[0] = max(best[0], *(2 * 2048**3 / faer.run()[0] for _ in range(8)))
                faer.stop()
            notes.append(f"In {dtype} the limits are {best[0] / 1e9:.0f} GFLOP/s and {best[1] / 1e9:.0f} GB/s.")
            for cell in cells:
                measure(cell, program, args.repeats, best)
    with tempfile.TemporaryDirectory() as scratch:
        for cell in chosen(statistic_cells(Path(scratch))):
            measure(cell, worker("cpu"), args.repeats)
        if re.search(args.only, "start to first activation") and not args.worker:
            start_up(build("cpu", "--bin", "conceptology"), Path(scratch), args.repeats)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()

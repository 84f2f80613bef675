"""Times SAE matching against NumPy and training against sae-lens, in turn, on the same inputs and cores.

    python benches/sae.py [matching] [training] [--features 32768 --width 2048] [--tokens 200000]
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
HELD_OUT = 4096
rng = np.random.default_rng(0)


def ours(**job):
    command = ["cargo", "bench", "--quiet", "--bench", "sae", "--", json.dumps(job)]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def summary(runs, peer_times, peer):
    own_times = [run["seconds"] for run in runs]
    ratios = [theirs / own for own, theirs in zip(own_times, peer_times)]
    memory = "unknown" if runs[0]["extra_mib"] is None else f"{max(run['extra_mib'] for run in runs):.0f} MiB"
    return (f"{statistics.median(own_times):.3g} s against {statistics.median(peer_times):.3g} s ({peer}); "
            f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}); "
            f"peak memory beyond the inputs {memory}")


def unit(rows):
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows


def gaussian(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def numpy_matching(source, target, block):
    """One product serves both directions, and only the columns that improve are searched."""
    forward, forward_best = np.empty(len(source), int), np.empty(len(source), np.float32)
    backward, backward_best = np.zeros(len(target), int), np.full(len(target), -2, np.float32)
    buffer = np.empty((block, len(target)), np.float32)
    for start in range(0, len(source), block):
        rows = slice(start, start + block)
        cosines = np.matmul(source[rows], target.T, out=buffer[: len(source[rows])])
        forward[rows] = cosines.argmax(1)
        forward_best[rows] = cosines[np.arange(len(cosines)), forward[rows]]
        best = cosines.max(0)
        better = best > backward_best
        hit_rows, hit_columns = np.divmod(np.flatnonzero(cosines == np.where(better, best, np.float32(2))), len(target))
        backward[hit_columns], backward_best[better] = start + hit_rows, best[better]
    return (forward, forward_best), (backward, backward_best)


def matching(args, folder):
    # Unrelated dictionaries are the hard case: no match stands clear of the runners-up.
    scales = np.exp(args.unevenness * gaussian(args.width))
    source, target = (unit(gaussian(args.features, args.width) * scales) for _ in range(2))
    source.tofile(folder / "source")
    target.tofile(folder / "target")

    def timed(rows, block):
        start = time.perf_counter()
        answers = numpy_matching(rows, target, block)
        return time.perf_counter() - start, answers

    block = min((512, 1024, 2048, 4096), key=lambda block: timed(source[:4096], block)[0])
    runs, peer_times, different = [], [], 0
    for _ in range(args.repeats):
        runs.append(ours(job="matching", directory=str(folder), width=args.width))
        seconds, answers = timed(source, block)
        peer_times.append(seconds)
        for own, (partners, best), (a, b) in zip(runs[-1]["answers"], answers, [(source, target), (target, source)]):
            own_partners, own_best = map(np.array, zip(*own))
            np.testing.assert_allclose(own_best, best, rtol=0, atol=2e-6)
            # Another partner is right only if it ties to within rounding.
            other = own_partners != partners
            np.testing.assert_allclose((a[other] * b[own_partners[other]]).sum(1), best[other], rtol=0, atol=2e-6)
            different = max(different, other.sum())
    tracemalloc.start()
    timed(source[:block], block)
    peer_memory = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    print(f"matching {args.features} x {args.features} x {args.width}: "
          f"{summary(runs, peer_times, f'NumPy, blocks of {block}')} against {peer_memory:.0f} MiB; "
          f"the cosines agree, and so do the partners but for {different} ties")


def planted_rows(count, width, features, active):
    """Sparse sums of directions with a long tail of frequencies, plus noise and an offset."""
    directions, frequencies = unit(gaussian(features, width)), 1 / np.arange(20, features + 20) ** 0.7
    rows = gaussian(width) * 0.1 + gaussian(count, width) * (0.3 * (active / width) ** 0.5)
    for _ in range(active):
        chosen = rng.choice(features, count, p=frequencies / frequencies.sum())
        rows += directions[chosen] * np.exp(0.5 * gaussian(count, 1))
    return rows


def training(args, folder):
    import torch
    from sae_lens import SAE, TopKTrainingSAE, TopKTrainingSAEConfig
    from sae_lens.config import SAETrainerConfig
    from sae_lens.training.sae_trainer import SAETrainer

    steps = args.tokens // args.batch
    if args.activations:
        rows = rng.permutation(np.load(args.activations).astype(np.float32))
    else:
        rows = planted_rows(steps * args.batch + HELD_OUT, args.train_width, args.train_features, args.k // 2)
    held_out, rows = torch.from_numpy(rows[:HELD_OUT]), rows[HELD_OUT:]
    rows, width = rows[: len(rows) // args.batch * args.batch], rows.shape[1]
    rows.tofile(folder / "rows")

    @torch.no_grad()
    def unexplained(sae):
        error = sae.decode(sae.encode(held_out)) - held_out
        return (error.square().sum() / (held_out - held_out.mean(0)).square().sum()).item()

    rate = args.peer_rate or 0.1 / width**0.5

    def peer(steps, sparse):
        torch.manual_seed(0)
        start = time.perf_counter()
        sae = TopKTrainingSAE(TopKTrainingSAEConfig(
            d_in=width, d_sae=args.train_features, k=args.k, use_sparse_activations=sparse))
        sae.b_dec.data = torch.from_numpy(rows[:65536].mean(0))
        config = SAETrainerConfig(
            total_training_samples=steps * args.batch, train_batch_size_samples=args.batch, lr=rate,
            lr_end=rate / 50, lr_warm_up_steps=min(10, steps // 4), lr_decay_steps=steps * 3 // 10)
        SAETrainer(config, sae, itertools.cycle(torch.from_numpy(rows).split(args.batch))).fit()
        return time.perf_counter() - start, unexplained(sae)

    def own(steps):
        run = ours(job="training", directory=str(folder), width=width, features=args.train_features, k=args.k,
                   batch=args.batch, tokens=steps * args.batch)
        # sae-lens judges both sides.
        return run | {"unexplained": unexplained(SAE.load_from_disk(folder / "trained")), "steps": steps}

    # The peer gets a warm-up, and the faster of its two ways to decode.
    peer(4, False)
    sparse = min((False, True), key=lambda sparse: peer(8, sparse)[0])
    peer_times, same_tokens, same_quality = [], [], []
    for _ in range(args.repeats):
        seconds, goal = peer(steps, sparse)
        peer_times.append(seconds)
        same_tokens.append(own(steps))
        longer = (own(steps * quarters // 4) for quarters in (5, 6, 8, 12))
        reached = next((run for run in itertools.chain(same_tokens[-1:], longer) if run["unexplained"] <= goal), None)
        assert reached, f"three times the tokens did not reach sae-lens's unexplained variance, {goal}"
        same_quality.append(reached)
    print(f"training {width} x {args.train_features}, k = {args.k}: sae-lens leaves {goal:.4f} of the variance "
          f"unexplained after {steps * args.batch} tokens, and this leaves {same_tokens[-1]['unexplained']:.4f}")
    print(f"  to that variance or less ({reached['unexplained']:.4f}, {reached['steps'] * args.batch} tokens): "
          f"{summary(same_quality, peer_times, 'sae-lens, sparse' if sparse else 'sae-lens, dense')}")


def main():
    jobs = {"matching": matching, "training": training}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", help="matching, training, or by default both")
    parser.add_argument("--repeats", type=int, default=3)
    group = parser.add_argument_group("matching")
    group.add_argument("--features", type=int, default=32768)
    group.add_argument("--width", type=int, default=2048)
    group.add_argument("--unevenness", type=float, default=0, help="deviation of the dimensions' log scales")
    group = parser.add_argument_group("training")
    group.add_argument("--train-features", type=int, default=4096)
    group.add_argument("--train-width", type=int, default=768)
    group.add_argument("--k", type=int, default=32)
    group.add_argument("--tokens", type=int, default=200_000)
    group.add_argument("--batch", type=int, default=768)
    group.add_argument("--activations", type=Path, help="an npy matrix without sinks, in place of planted rows")
    group.add_argument("--peer-rate", type=float, help="sae-lens's learning rate; by default 0.1 / sqrt(width), its best at width 256")
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(jobs):
        parser.error(f"there is no job named {unknown.pop()}")
    for name in args.jobs or jobs:
        with tempfile.TemporaryDirectory() as folder:
            jobs[name](args, Path(folder))


if __name__ == "__main__":
    main()

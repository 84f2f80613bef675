"""NumPy with the best algorithm that we know, and scipy and rsatoolbox as they are usually called."""

from pathlib import Path

import numpy as np
from scipy import linalg, spatial, stats

rng = np.random.default_rng(0)


def peer(work):
    """From a function of two matrices and a number of draws."""

    def prepare(job):
        a, b = (np.load(Path(job["folder"], name)) for name in ("a.npy", "b.npy"))
        return lambda: [[float(work(a, b, job["draws"]))]]

    return prepare


def centred(rows):
    return rows - rows.mean(0)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def observed(statistic, items, draws):
    """Runs the whole null, and returns the value for the true order."""
    return [statistic(order) for order in [np.arange(items)] + [rng.permutation(items) for _ in range(draws)]][0]


def permuted(first, second, draws):
    first, second = (square / np.linalg.norm(square) for square in (first, second))
    return observed(lambda order: np.vdot(first, second.take(order, 0).take(order, 1)), len(first), draws)


@peer
def rsa(a, b, draws):
    def ranked(rows):
        rows = unit(centred(rows))
        return spatial.distance.squareform(centred(stats.rankdata((rows @ rows.T)[np.triu_indices(len(rows), 1)])))

    return permuted(ranked(a), ranked(b), draws)


@peer
def rsa_scipy(a, b, draws):
    first, second = (spatial.distance.pdist(centred(rows), "cosine") for rows in (a, b))
    square, upper = spatial.distance.squareform(second), np.triu_indices(len(a), 1)
    return observed(lambda order: stats.spearmanr(first, square[np.ix_(order, order)][upper])[0], len(a), draws)


@peer
def rsa_toolbox(a, b, draws):
    from rsatoolbox import rdm

    first, second = (rdm.RDMs(spatial.distance.pdist(centred(rows), "cosine")) for rows in (a, b))
    return observed(lambda order: rdm.compare(first, rdm.rdms.permute_rdms(second, order), "spearman")[0, 0], len(a), draws)


@peer
def cka(a, b, draws):
    def kernel(rows):
        square, items = rows @ rows.T, len(rows)
        np.fill_diagonal(square, 0)
        sums = square.sum(0) / (items - 2)
        square += sums.sum() / (items - 1) - sums - sums[:, None]
        np.fill_diagonal(square, 0)
        return square

    return permuted(kernel(a), kernel(b), draws)


@peer
def retrieval(a, b, draws):
    """Both sides are reduced once, so a draw is one SVD of 100 by 100."""

    def reduced(rows):
        fit, held_out = np.split(rows - rows[: len(rows) * 7 // 10].mean(0), [len(rows) * 7 // 10])
        axes = unit(np.linalg.eigh(fit @ fit.T)[1][:, -100:].T @ fit).T
        return fit @ axes, unit(held_out @ axes)

    def top1(order):
        left, _, right = np.linalg.svd(x.T @ y[order])
        return np.mean((queries @ (left @ right) @ candidates.T).argmax(1) == np.arange(len(queries)))

    (x, queries), (y, candidates) = reduced(a), reduced(b)
    return observed(top1, len(x), draws)


def fit_rows(rows):
    return centred(rows[: len(rows) * 7 // 10])


@peer
def rotation_scipy(a, b, draws):
    x, y = fit_rows(a), fit_rows(b)
    return unit(x[0] @ linalg.orthogonal_procrustes(x, y)[0])[0]


@peer
def rotation_in_span(a, b, draws):
    x, y = fit_rows(a), fit_rows(b)
    (qx, rx), (qy, ry) = (linalg.qr(side.T, mode="economic") for side in (x, y))
    return unit(x[0] @ qx @ linalg.orthogonal_procrustes(rx.T, ry.T)[0] @ qy.T)[0]


@peer
def gaussian(a, b, draws):
    mean, root = a.mean(0), centred(a) / np.sqrt(len(a) - 1)
    clouds = (mean + rng.standard_normal((len(a), len(a))) @ root for _ in range(draws))
    return np.mean([np.linalg.norm(rows[:100] - rows[100:200]) for rows in clouds])

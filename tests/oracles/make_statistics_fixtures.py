"""Writes inputs, and scipy's, scikit-learn's and rsatoolbox's answers, for geometry and nulls.

    python tests/oracles/make_statistics_fixtures.py

Where none of them has a statistic (CKA, for one), its textbook formula is written out in NumPy.
"""

import json
from pathlib import Path

import numpy as np
import rsatoolbox
from scipy import linalg, spatial, stats
from sklearn import cluster, covariance, decomposition, discriminant_analysis, linear_model, metrics
from sklearn import model_selection, neighbors, pipeline, preprocessing

CRATES = Path(__file__).resolve().parents[2] / "crates"
RSATOOLBOX_NAMES = {"pearson": "corr", "spearman": "spearman", "rho_a": "rho-a", "tau_a": "tau-a"}
pdist, squareform = spatial.distance.pdist, spatial.distance.squareform
rng = np.random.default_rng(0)


def centred(rows):
    return rows - rows.mean(0)


def related_pair(items, widths):
    shared = rng.normal(size=(items, 4))
    return [((shared @ rng.normal(size=(4, w)) + rng.normal(size=(items, w))) * rng.uniform(0.3, 3, w) + 2).round(3)
            for w in widths]


def correlations(x, y):
    first, second = (rsatoolbox.rdm.RDMs(values[None]) for values in (x, y))
    found = {name: rsatoolbox.rdm.compare(first, second, method)[0, 0] for name, method in RSATOOLBOX_NAMES.items()}
    assert np.allclose([found["pearson"], found["spearman"]], [stats.pearsonr(x, y)[0], stats.spearmanr(x, y)[0]])
    return found


def partial(x, y, nuisances):
    residual = lambda v: v - linear_model.LinearRegression().fit(nuisances, v).predict(nuisances)
    return stats.pearsonr(residual(x), residual(y))[0]


def cka(k, l, debiased):
    def hsic(k, l):
        n = len(k)
        if not debiased:
            h = np.eye(n) - 1 / n
            return np.trace(k @ h @ l @ h)
        k, l = k - np.diag(np.diag(k)), l - np.diag(np.diag(l))
        return np.trace(k @ l) + k.sum() * l.sum() / ((n - 1) * (n - 2)) - 2 * (k @ l).sum() / (n - 2)

    return hsic(k, l) / np.sqrt(hsic(k, k) * hsic(l, l))


def similarity_answers(a, b, length):
    dissimilarity = {
        "cosine": lambda x: pdist(x, "cosine"), "centred_cosine": lambda x: pdist(centred(x), "cosine"),
        "correlation": lambda x: pdist(x, "correlation"), "euclidean": pdist}
    rbf = lambda x: metrics.pairwise.rbf_kernel(x, gamma=0.5 / (0.8 * np.median(pdist(x))) ** 2)
    near = [neighbors.NearestNeighbors(n_neighbors=3).fit(x).kneighbors()[1] for x in (a, b)]
    reduced = [decomposition.PCA(0.9, svd_solver="full").fit_transform(x) for x in (a, b)]
    padded = [np.pad(x, [(0, 0), (0, max(a.shape[1], b.shape[1]) - x.shape[1])]) for x in (a, b)]
    x, y = pdist(a), pdist(b)
    # Differences of three-digit numbers tie, but floating point would put the ties in some order.
    nuisances = np.stack([pdist(length[:, None]), pdist(a[:, :1]).round(9)], 1)
    group = rsatoolbox.rdm.RDMs(np.stack([x, y, pdist(a, "cosine")]))
    half = stats.spearmanr(x, y)[0]
    return {
        "dissimilarities": {name: measure(a) for name, measure in dissimilarity.items()},
        "rsa": {name: correlations(measure(a), measure(b)) for name, measure in dissimilarity.items()},
        "partial": {"pearson": partial(x, y, nuisances),
                    "spearman": partial(stats.rankdata(x), stats.rankdata(y), stats.rankdata(nuisances, axis=0))},
        "split_half": [half, 2 * half / (1 + half)],
        "group_ceiling": {name: rsatoolbox.inference.boot_noise_ceiling(group, method)
                          for name, method in RSATOOLBOX_NAMES.items()},
        "cka": [cka(kernel(a), kernel(b), debiased) for kernel in (lambda x: x @ x.T, rbf) for debiased in (True, False)],
        "mutual_knn": np.mean([len(set(p) & set(q)) / 3 for p, q in zip(*near)]),
        "svcca": np.cos(linalg.subspace_angles(*reduced)).mean(),
        "procrustes_distance": np.sqrt(2 - 2 * np.sqrt(1 - spatial.procrustes(*padded)[2])),
    }


def translator_answers(a, b, fit):
    def rotated(standardise, rank):
        steps = [pipeline.make_pipeline(preprocessing.StandardScaler(with_std=standardise),
                                        decomposition.PCA(min(rank, fit - 1, x.shape[1]), svd_solver="full")).fit(x[:fit])
                 for x in (a, b)]
        x, y = steps[0].transform(a), steps[1].transform(b)
        narrow, width = x.shape[1], y.shape[1]
        x = np.pad(x, [(0, 0), (0, width - x.shape[1])])
        rotation = linalg.orthogonal_procrustes(x[:fit], y[:fit])[0]
        mapped = x[fit:] @ rotation * np.linalg.norm(y[:fit] @ rotation[:narrow].T) / np.linalg.norm(x[:fit])
        cosines, truth = metrics.pairwise.cosine_similarity(mapped, y[fit:]), np.arange(len(mapped))
        return {"points": steps[1].inverse_transform(mapped),
                "top": [metrics.top_k_accuracy_score(truth, cosines, k=k) for k in (1, 3)],
                "mrr": metrics.label_ranking_average_precision_score(np.eye(len(mapped)), cosines)}

    def ridge(source, target, penalty=None):
        scalers = [preprocessing.StandardScaler().fit(x[:fit]) for x in (source, target)]
        x, y = scalers[0].transform(source), scalers[1].transform(target)
        typical = (x[:fit] ** 2).sum() / np.linalg.matrix_rank(x[:fit], tol=1e-8)
        model = linear_model.Ridge(penalty) if penalty else linear_model.RidgeCV(typical * np.logspace(-4, 3, 15))
        model.fit(x[:fit], y[:fit])
        return {"points": scalers[1].inverse_transform(model.predict(x[fit:])), "penalty": penalty or model.alpha_}

    return {"raw": rotated(False, 99), "raw_rank_3": rotated(False, 3), "standardised": rotated(True, 99),
            "ridge_given": ridge(a, b, 2.5), "ridge": ridge(a, b), "ridge_reverse": ridge(b, a)}


def shared_space_agreement(clouds):
    """Gower's iteration, which refits every cloud to the mean."""
    clouds = [decomposition.PCA(3, svd_solver="full").fit_transform(x) for x in clouds]
    clouds = [x / np.linalg.norm(x) for x in clouds]
    mean = clouds[0]
    for _ in range(500):
        mean = np.mean([x @ linalg.orthogonal_procrustes(x, mean)[0] for x in clouds], 0)
    return (mean**2).sum()


def probe_answers(rows, labels):
    scaled = lambda model: pipeline.make_pipeline(preprocessing.StandardScaler(), model)
    logistic = lambda: scaled(linear_model.LogisticRegression(C=0.5, solver="newton-cg", tol=1e-12, max_iter=1000))
    lda = lambda s: scaled(discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr", shrinkage=s))
    standard = preprocessing.scale(rows)
    residuals = standard - np.where(labels[:, None], standard[labels].mean(0), standard[~labels].mean(0))
    shrinkage = covariance.ledoit_wolf_shrinkage(residuals, assume_centered=True)
    means = neighbors.NearestCentroid().fit(rows, labels).centroids_
    distances = metrics.pairwise_distances(rows, means, metric="sqeuclidean")
    # One fold for each group, so that the folds need no random choice.
    groups = np.arange(len(rows)) % 3
    held_out = model_selection.cross_val_predict(
        logistic(), rows, labels, groups=groups, cv=model_selection.LeaveOneGroupOut(), method="decision_function")
    tied = rows[:, 0].round() - 2
    return {
        "mean_difference": (distances[:, 0] - distances[:, 1]) / 2,
        "logistic": logistic().fit(rows, labels).decision_function(rows),
        "lda_given": lda(0.3).fit(rows, labels).decision_function(rows),
        "lda": lda(shrinkage).fit(rows, labels).decision_function(rows),
        "held_out": held_out,
        "held_out_score": [metrics.balanced_accuracy_score(labels, held_out > 0),
                           np.mean([metrics.roc_auc_score(labels[groups == g], held_out[groups == g]) for g in range(3)])],
        "tied": tied, "tied_score": [metrics.balanced_accuracy_score(labels, tied > 0), metrics.roc_auc_score(labels, tied)],
    }


def cloud_answers(rows, length):
    pca = decomposition.PCA(min(len(rows) - 1, rows.shape[1]), svd_solver="full").fit(rows)
    kmeans = cluster.KMeans(3, init=rows[:3], n_init=1, tol=0).fit(rows)
    variances = pca.explained_variance_
    return {
        "variances": variances, "scores": pca.transform(rows)[:, :2],
        "participation_ratio": variances.sum() ** 2 / (variances**2).sum(),
        "length_correlations": [stats.pearsonr(score, length)[0] for score in pca.transform(rows).T[:2]],
        "dominant": [np.argmax(rows.var(0)), rows.var(0).max() / rows.var(0).sum()],
        "clusters": kmeans.labels_, "centres": kmeans.cluster_centers_, "inertia": kmeans.inertia_,
        "silhouette": metrics.silhouette_score(rows, kmeans.labels_),
    }


def geometry_case(items, widths, fit):
    a, b = related_pair(items, widths)
    length = rng.integers(3, 12, items).astype(float)
    labels = b[:, 0] > np.quantile(b[:, 0], 0.4)
    return {"a": a, "b": b, "length": length, "labels": labels, "fit": fit,
            "similarity": similarity_answers(a, b, length), "translator": translator_answers(a, b, fit),
            "shared_space": shared_space_agreement([a, b, np.tanh(a - 2)]),
            "probe": probe_answers(a, labels), "cloud": cloud_answers(a, length)}


def geometry():
    a, b = (rng.integers(0, 3, size=(14, 3)).astype(float) for _ in range(2))
    return {"cases": [geometry_case(30, (6, 8), 22), geometry_case(20, (24, 30), 13)],
            "ties": {"a": a, "b": b, "rsa": correlations(pdist(a), pdist(b))}}


def nulls():
    sides = lambda test: [test(alternative).pvalue for alternative in ("greater", "less", "two-sided")]

    def wilcoxon(a, b, method):
        test = lambda alternative: stats.wilcoxon(a, b, alternative=alternative, method=method)
        return {"a": a, "b": b, "statistic": test("greater").statistic, "p": sides(test)}

    def rate(successes, trials, level):
        interval = lambda method: list(stats.binomtest(successes, trials).proportion_ci(level, method))
        return {"successes": successes, "trials": trials, "level": level,
                "wilson": interval("wilson"), "clopper_pearson": interval("exact")}

    sample = lambda size, digits: [(rng.normal(size=size) * 3 + shift).round(digits) for shift in (0.6, 0)]
    a, b = sample(12, 0)
    flip = lambda alternative: stats.permutation_test((a - b,), np.mean, permutation_type="samples",
                                                      n_resamples=np.inf, alternative=alternative)
    p_values = np.append(rng.uniform(size=12) ** 3, [0.04, 0.04, 1.0])
    order = np.argsort(p_values)
    holm = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))[np.argsort(order)]
    values, draws = rng.exponential(size=40).round(3), rng.normal(size=99).round(2)
    bootstrap = stats.bootstrap((values,), np.mean, method="percentile", n_resamples=200_000, rng=rng)
    threshold = np.quantile(np.append(draws, 2.3), 0.95, method="inverted_cdf")
    return {
        "wilcoxon": [wilcoxon(*sample(25, 6), "exact"), wilcoxon(a, b, stats.PermutationMethod(n_resamples=np.inf)),
                     wilcoxon(*sample(300, 0), "asymptotic")],
        "sign_flip": {"a": a, "b": b, "statistic": np.mean(a - b), "p": sides(flip)},
        "mcnemar": [{"only": [x, y], "p": sides(lambda alternative: stats.binomtest(x, x + y, alternative=alternative))}
                    for x, y in [(12, 3), (0, 4), (5, 5), (1030, 970)]],
        "rates": [rate(*case) for case in [(0, 10, 0.95), (10, 10, 0.95), (1, 1, 0.9), (7, 24, 0.99), (4321, 10_000, 0.95)]],
        "adjusted": {"p": p_values, "holm": holm, "benjamini_hochberg": stats.false_discovery_control(p_values)},
        "bootstrap": {"values": values, "interval": list(bootstrap.confidence_interval)},
        "outcome": {"observed": 2.3, "draws": draws, "z": stats.zmap([2.3], draws, ddof=1)[0],
                    "p": (1 + (draws >= 2.3).sum()) / 100, "threshold": threshold,
                    "calibrated": (2.3 - threshold) / (4 - threshold)},
    }


for crate, answers in [("geometry", geometry()), ("nulls", nulls())]:
    path = CRATES / crate / "tests/fixtures/oracle.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(answers, default=lambda array: array.tolist(), allow_nan=False) + "\n")

"""Conditional values, the surrogate and plain sampling, beside other packages' estimators."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import error, figure, peer, processor_time, size
from workloads import Workload, labels, real

import shapframe as sf


def true_conditional(workload):
    """The credit world's own conditional values, from a large sample of it.

    Given the group, these blocks of columns are independent: each is a cause, and a field that
    follows it. So an absent block is drawn from the rows that are nearest in its present column.
    """
    from shapiq import ExactComputer

    blocks, draws = [[0, 5], [1, 6], [2, 7], [3], [4], [8]], size(4000, 100)
    world, rng = sf.make_credit(size(1_000_000, 5000), seed=1), np.random.default_rng(0)
    X, minority = world[sf.FORM].to_numpy(float), world["group"].to_numpy() == 1

    def values(row):
        near = {None: np.arange(len(X))}
        for column, distance in enumerate(abs(X - row).T):
            near[column] = np.flatnonzero(distance <= np.partition(distance, draws)[draws])
        pools = {key: (ids[~minority[ids]], ids[minority[ids]]) for key, ids in near.items()}
        odds = {key: len(pool[1]) / len(pool[0]) for key, pool in pools.items()}
        uniforms = rng.random((len(blocks), draws))

        def worth(present):
            keys = [next((j for j in block if present[j]), None) for block in blocks]
            posterior = odds[None] * np.prod([odds[key] / odds[None] for key in keys])
            cut, hybrids = round(draws / (1 + posterior)), np.empty((draws, len(row)))
            for block, key, uniform in zip(blocks, keys, uniforms, strict=True):
                parts = zip(pools[key], np.split(uniform, [cut]), strict=True)
                donors = np.concatenate([pool[(u * len(pool)).astype(int)] for pool, u in parts])
                hybrids[:, block] = X[donors[:, None], block]
            return margin(workload.model, np.where(present, row, hybrids)).mean()

        exact = ExactComputer(game=lambda sets: np.array([*map(worth, sets)]), n_players=len(row))
        return exact("SV", 1).get_n_order_values(1)

    return {"values": np.array([values(row) for row in workload.rows[: size(10, 1)].to_numpy()])}


def margin(model, X):
    """The compiled predictor that our own estimators use."""
    return model.ensemble.predict(X.T)[:, 0]


def gaussian_imputer(workload, draws, truth):
    import shapiq

    model, rows, background, _ = workload

    def values(row):
        imputer = shapiq.GaussianImputer(
            partial(margin, model), background.to_numpy(), row, sample_size=draws, random_state=0
        )
        return shapiq.ExactComputer(game=imputer, n_players=len(row))("SV", 1).get_n_order_values(1)

    seconds, phi = processor_time(lambda: np.array([*map(values, rows[: len(truth)].to_numpy())]))
    return {"ms a row": figure(1000 * seconds / len(truth)), "Error": error(phi, truth)}


def conditional():
    past, new = sf.make_credit(size(5000, 1000), seed=0), sf.make_credit(size(40, 2), seed=2)
    model = sf.fit(past, "repaid", features=sf.FORM)
    workload = Workload(model, new[sf.FORM].astype(float), past[sf.FORM].astype(float), {})
    truth, lines = peer(true_conditional, workload)["values"], []
    for conditioner in ("gaussian", "tree"):
        method = sf.Method("conditional", conditioner=conditioner)
        seconds, phi = processor_time(partial(workload.explain, method=method), 0.5)
        lines.append(
            {
                "Estimator": f"shapframe, `{conditioner}`",
                "ms a row": figure(1000 * seconds / len(phi)),
                "Error": error(phi.values[..., 0], truth),
            }
        )
    for draws in (100, 1000):
        name = f"shapiq's Gaussian imputer, {draws:,} draws"
        lines.append({"Estimator": name} | peer(gaussian_imputer, workload, draws, truth))
    return [lines]


def by_shapiq(name, function, rows, backgrounds, n_coalitions, players):
    """One of shapiq's estimators. `players` gives the player of each column."""
    import shapiq

    n_players, values = max(players) + 1, []
    options = {"index": "SV"} if name == "RegressionMSR" else {}
    for seed, (row, references) in enumerate(zip(rows, backgrounds, strict=True)):

        def game(coalitions, row=row, references=references):
            present = np.atleast_2d(coalitions)[:, None, players]
            means = []
            for part in np.array_split(present, -(-len(present) * len(references) // 4000)):
                outputs = function(np.where(part, row, references).reshape(-1, len(row)))
                means.append(outputs.reshape(-1, len(references)).mean(axis=1))
            return np.concatenate(means)

        estimator = getattr(shapiq, name)(n=n_players, random_state=seed, **options)
        estimates = estimator.approximate(n_coalitions, game)
        values.append([estimates[(j,)] for j in range(n_players)])
    return np.array(values)


class Network(MLPClassifier):
    """It counts the rows that it is given."""

    rows = 0

    def predict_proba(self, X):
        Network.rows += len(X)
        return super().predict_proba(X)


def network_cost(work, truth):
    def counted():
        Network.rows = 0
        return work()

    seconds, values = processor_time(counted, 0)
    return {
        "Model rows a row": figure(Network.rows / len(values)),
        "ms a row": figure(1000 * seconds / len(values)),
        "Error": error(np.asarray(values).reshape(len(values), -1), truth),
    }


def network_peer(name, workload, n_references, model_rows, truth):
    """Like us, it encodes the table once and calls only the network."""
    (encoder, network), rows, background, _ = workload
    players = [
        next(j for j, column in enumerate(rows) if feature.startswith(column))
        for feature in encoder.get_feature_names_out()
    ]
    encoded, pool = encoder.transform(rows[: len(truth)]), encoder.transform(background)
    rng = np.random.default_rng(0)
    backgrounds = [rng.choice(pool, n_references, replace=False) for _ in encoded]
    estimate = partial(by_shapiq, name, lambda X: network.predict_proba(X)[:, 1], players=players)
    estimate(encoded[:1], backgrounds[:1], 100)
    n_coalitions = max(100, model_rows // n_references)
    return network_cost(partial(estimate, encoded, backgrounds, n_coalitions), truth)


def surrogate():
    X, outcome = real("lending_club", "Class")
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), labels(X)),
        remainder=StandardScaler(),
        verbose_feature_names_out=False,
    )
    model = make_pipeline(encoder, Network((64, 32), max_iter=size(10, 1), random_state=0))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, outcome == "bad")
    options = {"scale": "probability", "tol": size(0.01, 0.2)}
    workload = Workload(model, X[: size(100, 2)], X[-size(2000, 200) :], options)
    tight = {"algorithm": "surrogate", "tol": size(0.003, 0.1), "budget": 10**8, "seed": 1}
    truth = workload.explain(size(8, 1), **tight).values[..., 0]
    lines = [
        {"Estimator": f"shapframe, `{algorithm}`"}
        | network_cost(partial(workload.explain, algorithm=algorithm), truth)
        for algorithm in ("permutation", "surrogate")
    ]
    model_rows = Network.rows // len(workload.rows)  # The surrogate's, which ran last.
    lines += [
        {"Estimator": f"shapiq, {name}, {n_references} background rows"}
        | peer(network_peer, name, workload, n_references, model_rows, truth)
        for name in ("OddSHAP", "RegressionMSR")
        for n_references in (50, 200)
    ]
    return [lines]


def toy(X):
    """A function of twelve features, with interactions of up to five."""
    x = np.asarray(X).T
    return (
        2 * np.tanh(x[0] + x[1] - x[2] + x[3] * x[4])
        + np.sin(x[5] + x[6]) * x[7]
        + np.maximum.reduce([x[8], x[9], x[10]])
        + (x[11] > 0) * x[0] * x[8]
    )


def toy_values(name, rows, background, n_coalitions):
    """A peer plays each coalition against the whole background."""
    package, _, estimator = name.partition(", ")
    if package == "shapframe":
        workload = Workload(toy, pd.DataFrame(rows), pd.DataFrame(background), {"tol": 0})
        budget = n_coalitions * len(background)
        return workload.explain(algorithm=estimator.strip("`"), budget=budget).values[..., 0]
    if package == "shapiq":
        players = list(range(rows.shape[1]))
        return by_shapiq(estimator, toy, rows, [background] * len(rows), n_coalitions, players)
    import shap

    if estimator == "Permutation":
        explainer = shap.PermutationExplainer(toy, background, seed=0)
        return explainer(rows, max_evals=n_coalitions, silent=True).values
    np.random.seed(0)  # noqa: NPY002 (it takes no generator)
    explainer = shap.KernelExplainer(toy, background)
    return explainer.shap_values(rows, nsamples=n_coalitions, l1_reg=False, silent=True)


def sampling():
    rng = np.random.default_rng(0)
    rows, background = rng.normal(size=(size(10, 1), 12)), rng.normal(size=(100, 12))
    workload = Workload(toy, pd.DataFrame(rows), pd.DataFrame(background), {})
    truth = workload.explain(algorithm="exact").values[..., 0]

    def errors(name):
        return {
            f"{n * len(background):,} model rows": error(
                toy_values(name, rows, background, n), truth
            )
            for n in size((100, 500, 2000), (100,))
        }

    ours = ["shapframe, `permutation`", "shapframe, `kernel`"]
    peers = ["shap, Kernel", "shap, Permutation", "shapiq, LeverageSHAP", "shapiq, OddSHAP"]
    lines = [{"Estimator": name} | errors(name) for name in ours]
    return [lines + [{"Estimator": name} | peer(errors, name) for name in peers]]

"""`surrogate` beside `permutation`, OddSHAP and Regression MSR, for a neural network.

Times are processor time on one thread. Errors are root mean squares over the first rows, as a
share of the true values' own. Needs the `bench` extra, and shapiq 1.8 for the peers.
"""

import argparse
import time
import warnings

import numpy as np
from shipped import labels, loans
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import shapframe as sf

N_ROWS, N_REFERENCES, N_COMPARED = 300, 2000, 10
TRUE_TOL = 0.002
"""A fifth of the default, with another seed."""
PEERS = {"OddSHAP": {}, "RegressionMSR": {"index": "SV"}}
PEER_REFERENCES = (50, 200, N_REFERENCES)
"""A peer plays each coalition against every reference, so fewer leave it more coalitions."""


class Network(MLPClassifier):
    """It counts the rows that it is given."""

    rows = 0

    def predict_proba(self, X):
        Network.rows += len(X)
        return super().predict_proba(X)


def network(epochs):
    X, bad = loans()
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), labels(X)),
        remainder=StandardScaler(),
        verbose_feature_names_out=False,
    )
    model = make_pipeline(encoder, Network((64, 32), max_iter=epochs, random_state=0))
    return model.fit(X, bad), X[:N_ROWS], X[-N_REFERENCES:]


def cost(work, *arguments, **options):
    """Model rows and milliseconds for each explained row, and the values."""
    Network.rows, start = 0, time.process_time()
    values = work(*arguments, **options)
    return Network.rows / len(values), 1000 * (time.process_time() - start) / len(values), values


def peer(name, model, rows, background, n_references, n_coalitions):
    """Like us, it encodes the table once and calls only the network."""
    import shapiq

    encoder, n_players, values = model[0], rows.shape[1], []
    owners = [
        next(j for j, column in enumerate(rows) if feature.startswith(column))
        for feature in encoder.get_feature_names_out()
    ]
    pool, rng = encoder.transform(background), np.random.default_rng(0)
    for seed, row in enumerate(encoder.transform(rows)):
        references = rng.choice(pool, n_references, replace=False)

        def game(coalitions, row=row, references=references):
            present = np.atleast_2d(coalitions)[:, None, owners]
            means = []
            for part in np.array_split(present, -(-len(present) * n_references // 4000)):
                hybrids = np.where(part, row, references).reshape(-1, len(row))
                outputs = model[1].predict_proba(hybrids)[:, 1]
                means.append(outputs.reshape(-1, n_references).mean(axis=1))
            return np.concatenate(means)

        estimator = getattr(shapiq, name)(n=n_players, random_state=seed, **PEERS[name])
        estimates = estimator.approximate(n_coalitions, game)
        values.append([estimates[(j,)] for j in range(n_players)])
    return np.array(values)


def peer_runs(name, job, n_references, model_rows, milliseconds):
    """At our model rows, and then at our time if its fixed cost leaves any."""
    n_coalitions = int(model_rows / n_references)
    if n_coalitions < 2 * job[1].shape[1]:
        return
    yield "rows", (run := cost(peer, name, *job, n_references, n_coalitions))
    for _ in range(2):
        n_coalitions = max(int(n_coalitions * milliseconds / run[1]), 2 * job[1].shape[1])
        run = cost(peer, name, *job, n_references, n_coalitions)
    yield "time", run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--epochs", type=int, default=10, help="by 30 the network has overfitted")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    model, rows, background = network(arguments.epochs)

    def ours(n_rows, **options):
        fixed = {"background": background, "scale": "probability", "n_jobs": 1, "progress": False}
        return sf.explain(rows[:n_rows], model, **fixed, **options)[..., -1]

    # This run also loads the compiled code.
    truth = ours(N_COMPARED, algorithm="surrogate", tol=TRUE_TOL, budget=10**8, seed=1).values
    print(f"{'':<44}model rows  ms a row   error  mean stderr  converged")

    def show(who, model_rows, milliseconds, values, *more):
        error = np.linalg.norm(values[:N_COMPARED] - truth) / np.linalg.norm(truth)
        print(
            f"{who:<44}{model_rows:>10,.0f}{milliseconds:>10,.0f}{error:>8.1%}", *more, flush=True
        )

    runs = {name: cost(ours, N_ROWS, algorithm=name) for name in ("permutation", "surrogate")}
    for name, run in runs.items():
        show(
            name, *run, f"{run[2].stderr.values.mean():12.2e}{run[2].converged.values.mean():11.0%}"
        )
    model_rows, milliseconds, _ = runs["surrogate"]
    print(f"=> {model_rows / runs['permutation'][0]:.2f} of the model rows, training included")
    job = model, rows[:N_COMPARED], background
    for name in () if arguments.no_peers else PEERS:
        peer(name, model, rows[:1], background, 10, 100)
        for n_references in PEER_REFERENCES:
            for equal, run in peer_runs(name, job, n_references, model_rows, milliseconds):
                show(f"{name}, {n_references:,} references, equal {equal}", *run)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

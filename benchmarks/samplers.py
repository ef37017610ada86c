"""Error at equal model rows: our samplers beside shap's and shapiq's. Needs the `bench` extra."""

import warnings

import numpy as np
import pandas as pd
import shap
import shapiq

import shapframe as sf

N_FEATURES, N_REFERENCES, N_ROWS, N_SEEDS = 12, 100, 20, 3
COALITIONS = (100, 500, 2000)
"""The peers play each coalition against the whole background."""
PEER_ESTIMATORS = {
    "LeverageSHAP": {},
    "kADDSHAP": {},
    "OddSHAP": {},
    "RegressionMSR": {"index": "SV"},
}


class Function:
    """Interactions of up to five features. It counts the rows that it is given."""

    rows = 0

    def __call__(self, X):
        x = np.asarray(X).T
        self.rows += x.shape[1]
        return (
            2 * np.tanh(x[0] + x[1] - x[2] + x[3] * x[4])
            + np.sin(x[5] + x[6]) * x[7]
            + np.maximum.reduce([x[8], x[9], x[10]])
            + (x[11] > 0) * x[0] * x[8]
        )


def shap_kernel(f, rows, background, coalitions, seed):
    np.random.seed(seed)  # noqa: NPY002 (it takes no generator)
    explainer = shap.KernelExplainer(f, background)
    return explainer.shap_values(rows, nsamples=coalitions, l1_reg=False, silent=True)


def shap_permutation(f, rows, background, coalitions, seed):
    explainer = shap.PermutationExplainer(f, background, seed=seed)
    return explainer(rows, max_evals=coalitions, silent=True).values


def shapiq_estimator(name):
    kind, options = getattr(shapiq, name), PEER_ESTIMATORS[name]

    def estimate(f, rows, background, coalitions, seed):
        found = []
        for i, row in enumerate(rows):

            def game(present, row=row):
                hybrids = np.where(np.atleast_2d(present)[:, None], row, background)
                return f(hybrids.reshape(-1, N_FEATURES)).reshape(-1, N_REFERENCES).mean(axis=1)

            estimator = kind(n=N_FEATURES, random_state=seed * N_ROWS + i, **options)
            values = estimator.approximate(coalitions, game)
            found.append([values[(j,)] for j in range(N_FEATURES)])
        return np.array(found)

    return estimate


def main():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    rows, background = (rng.normal(size=(n, N_FEATURES)) for n in (N_ROWS, N_REFERENCES))

    def ours(f, **options):
        return sf.explain(pd.DataFrame(rows), f, background=pd.DataFrame(background), **options)

    truth = ours(Function(), algorithm="exact", progress=False).values[..., 0]
    peers = {"shap Kernel": shap_kernel, "shap Permutation": shap_permutation}
    peers |= {f"shapiq {name}": shapiq_estimator(name) for name in PEER_ESTIMATORS}
    for coalitions in COALITIONS:
        table = {}
        for name, estimate in peers.items():
            f = Function()
            runs = [estimate(f, rows, background, coalitions, seed) for seed in range(N_SEEDS)]
            table[name] = [f.rows / N_ROWS / N_SEEDS, np.mean((runs - truth) ** 2), np.nan]
        best = min(table["shap Kernel"], table["shap Permutation"], key=lambda line: line[1])
        for algorithm in ("permutation", "kernel"):
            f, options = Function(), {"algorithm": algorithm, "budget": best[0], "tol": 0}
            runs = [ours(f, seed=seed, **options)[..., 0] for seed in range(4 * N_SEEDS)]
            errors, stderr = np.array(runs) - truth, np.array([phi.stderr for phi in runs])
            covered = np.mean(abs(errors) <= 1.96 * stderr + 1e-12)
            table[f"ours, {algorithm}"] = [f.rows / N_ROWS / len(runs), np.mean(errors**2), covered]
        table = pd.DataFrame(table, ["model rows", "MSE", "95% intervals cover"]).T
        table.insert(2, "MSE / shap's better", table["MSE"] / best[1])
        formats = ["{:,.0f}".format, "{:.2e}".format, "{:.3f}".format, "{:.1%}".format]
        print(table.to_string(formatters=formats, na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

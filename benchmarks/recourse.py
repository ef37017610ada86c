"""Recourse beside DiCE's counterfactuals: how many are valid, how large, and how long they take.

Both may move the same features anywhere in the background's range. DiCE has no limit on the number
of changes. Every plan is judged here, by the model's own prediction. Times are processor time on
one thread, after a warm-up. Needs `dice-ml`.
"""

import contextlib
import io
import random
import time

import dice_ml
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from raiutils.exceptions import UserConfigValidationException
from threadpoolctl import threadpool_limits

import shapframe as sf

CUTOFF, N_APPLICANTS = 0.5, 20
CHANGE = ["income", "debt_ratio", "employment", "late_payments"]


def ours(rows, model, past, max_changes):
    table = sf.recourse(
        rows, model, CUTOFF, CHANGE, background=past, max_changes=max_changes, progress=False
    )
    changed = rows.copy()
    for line in table.dropna(subset="feature").itertuples():
        changed.loc[line.sample, line.feature] = line.proposed
    return changed


def theirs(rows, explainer):
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002  DiCE draws from the global generators.
    changed = rows.astype(float)
    for label in rows.index:
        with (
            contextlib.suppress(UserConfigValidationException),  # It found no plan.
            contextlib.redirect_stderr(io.StringIO()),
        ):
            result = explainer.generate_counterfactuals(
                rows.loc[[label]], 1, desired_class=1, features_to_vary=CHANGE
            ).cf_examples_list[0]
            sparse = result.final_cfs_df_sparse
            plan = result.final_cfs_df if sparse is None else sparse
            changed.loc[label] = plan[rows.columns].iloc[0].astype(float)
    return changed


def judged(search, rows, model, past):
    search(rows[:1])
    start = time.process_time()
    changed = search(rows)
    seconds = time.process_time() - start
    valid = model.predict_proba(changed)[:, 1] >= CUTOFF

    def quantiles(frame):
        seen, values = past[CHANGE].to_numpy(), frame[CHANGE].to_numpy()[:, None]
        return ((seen < values).mean(axis=1) + (seen <= values).mean(axis=1)) / 2

    moves = np.abs(quantiles(changed) - quantiles(rows))[valid]
    return {
        "valid": f"{valid.sum()} of {len(rows)}",
        "mean size": moves.sum(axis=1).mean(),
        "mean changes": (changed != rows)[valid].sum(axis=1).mean(),
        "ms each": 1000 * seconds / len(rows),
    }


def main():
    # DiCE rounds its answers, so the table is rounded as a lender's would be.
    df = sf.make_credit(6000, seed=0).round(2)
    past, new = df[sf.LEGIT][:5000], df[sf.LEGIT][5000:]
    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(past, df["repaid"][:5000])
    rows = new[model.predict_proba(new)[:, 1] < CUTOFF][:N_APPLICANTS]
    data = dice_ml.Data(
        dataframe=df[[*sf.LEGIT, "repaid"]][:5000],
        continuous_features=sf.LEGIT,
        outcome_name="repaid",
    )
    searches = {
        f"shapframe, max_changes={n}": lambda rows, n=n: ours(rows, model, past, n)
        for n in (1, 2, 3)
    }
    for method in ("random", "genetic"):
        explainer = dice_ml.Dice(data, dice_ml.Model(model, backend="sklearn"), method=method)
        searches[f"DiCE, {method}"] = lambda rows, explainer=explainer: theirs(rows, explainer)
    results = {name: judged(search, rows, model, past) for name, search in searches.items()}
    print(pd.DataFrame.from_dict(results, orient="index").round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

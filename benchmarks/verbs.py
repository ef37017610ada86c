"""One row, denial reasons, partial dependence and recourse, each on one thread."""

import contextlib
import json
import random
from functools import partial

import numpy as np
from sklearn import inspection
from timing import figure, median_times, peer, processor_time, projected_time, size
from workloads import CELLS, QUIET, applicants, lenders, narrow_lenders, reloaded, wrapped_lenders

import shapframe as sf

N_CALLS = size(100, 3)
FEATURE, GRID = "x0", np.linspace(-2, 2, 100, dtype=np.float32)
CHANGE, N_APPLICANTS = ["income", "debt_ratio", "employment", "late_payments"], size(20, 2)


def saved_reasons(workload):
    """Reasons from a file, and the records of applicants whom they decline."""
    model, X, *_ = workload
    reasons = sf.DenialReasons(model, 0.7, reference="all", background=X, resamples=0)
    declined = X[model.predict_proba(X)[:, 1] < 0.7][:N_CALLS]
    return reloaded(reasons), json.loads(declined.to_json(orient="records"))


def shap_row(model, rows):
    """shap takes no Pipeline, so it is given the last step and the transformed row."""
    import shap

    is_pipeline = hasattr(model, "steps")
    explainer = shap.TreeExplainer(model[-1] if is_pipeline else model)
    encode = model[:-1].transform if is_pipeline else lambda row: row
    [seconds] = median_times((lambda row: explainer.shap_values(encode(row)), rows))
    return {"shap's values": figure(1000 * seconds)}


def serving():
    lines = []
    for name, workload in lenders().items():
        rows = workload.single_rows(N_CALLS)
        callers = {
            "`predict_proba`": (workload.model.predict_proba, rows),
            "An `Explainer`": (workload.one_row("`Explainer`"), rows),
            "Reasons from a file": saved_reasons(workload),
        }
        ours = {key: figure(1000 * median_times(caller)[0]) for key, caller in callers.items()}
        lines.append({"Model": name} | ours | peer(shap_row, workload.model, rows))
    return [lines, one_record(wrapped_lenders()) + one_record(narrow_lenders())]


def one_record(workloads):
    """Milliseconds for one declined record, and in brackets the ratio to the first workload's."""
    lines, bare = [], {}
    for name, (model, X, *_) in workloads.items():
        declined = X[model.predict_proba(X)[:, 1] < 0.7][: size(30, 2)]
        records, line = json.loads(declined.to_json(orient="records")), {"Model": name}
        for setting, options in {"": {}, ", `resamples=0`": {"resamples": 0}}.items():
            live = sf.DenialReasons(model, 0.7, background=X, band=size(0.05, 0.2), **options)
            for kind, reasons in {"Live": live, "From a file": reloaded(live)}.items():
                [seconds] = median_times((reasons, records))
                ratio = seconds / bare.setdefault(kind + setting, seconds)
                line[kind + setting] = f"{figure(1000 * seconds)} ({ratio:.1f}×)"
        lines.append(line)
    return lines


def denials(workload):
    table = partial(workload.explain, verb=sf.denial_reasons)
    return {"With stability": table, "`resamples=0`": partial(table, resamples=0)}


def stability():
    workload = applicants()
    times = {name: figure(processor_time(work, 1)[0]) for name, work in denials(workload).items()}
    return [[{"Declined": f"{len(workload.rows):,}"} | times]]


def curves(model, rows):
    curve = partial(sf.partial_dependence, rows, model, FEATURE, GRID, **QUIET)
    return {
        "`partial_dependence`, margin": curve,
        "`partial_dependence`, probability": partial(curve, scale="probability"),
        "`monotonicity`": partial(sf.monotonicity, rows, model, {FEATURE: 1}, **QUIET),
    }


def sklearn_curve(model, rows):
    def work(n_rows):
        grid = {FEATURE: GRID}
        inspection.partial_dependence(model, rows[:n_rows], [FEATURE], custom_values=grid)

    seconds, mark, _ = projected_time(work, len(rows), processor_time)
    return {"Seconds": mark + figure(seconds)}


def woodelf_curves(model, rows):
    from woodelf.pdp import woodelf_pdp

    seconds, _ = processor_time(lambda: woodelf_pdp(model, rows, k=len(GRID), verbose=False))
    return {"Seconds": figure(seconds)}


def dependence():
    model, rows, *_ = CELLS["typical"]()
    ours = {"The model's prediction": partial(model.predict_proba, rows)} | curves(model, rows)
    lines = [
        {"Task": name, "Seconds": figure(processor_time(work, 1)[0])} for name, work in ours.items()
    ]
    peers = {
        "scikit-learn, probability": sklearn_curve,
        "Woodelf, margin, every feature in one call": woodelf_curves,
    }
    return [lines + [{"Task": name} | peer(work, model, rows) for name, work in peers.items()]]


def plans(workload, max_changes, n_rows=N_APPLICANTS):
    """The applicants as they would be after their plans."""
    model, rows, past, options = workload
    changed = rows[:n_rows].copy()
    table = sf.recourse(
        changed,
        model,
        change=CHANGE,
        background=past,
        max_changes=max_changes,
        progress=False,
        **options,
    )
    for line in table.dropna(subset="feature").itertuples():
        changed.loc[line.sample, line.feature] = line.proposed
    return changed


def judged(search, workload):
    """Every plan is judged here, by the model's own prediction."""
    model, rows, past, options = workload
    search(1)
    seconds, changed = processor_time(lambda: search(N_APPLICANTS), 0.5)
    rows, valid = rows[:N_APPLICANTS], model.predict_proba(changed)[:, 1] >= options["cutoff"]

    def ranks(frame):
        seen, values = past[CHANGE].to_numpy(), frame[CHANGE].to_numpy()[:, None]
        return ((seen < values).mean(axis=1) + (seen <= values).mean(axis=1)) / 2

    return {
        "Valid": f"{valid.sum()} of {len(rows)}",
        "Mean size": f"{abs(ranks(changed) - ranks(rows))[valid].sum(axis=1).mean():.2f}",
        "Mean changes": f"{(changed != rows)[valid].sum(axis=1).mean():.1f}",
        "ms each": figure(1000 * seconds / len(rows)),
    }


def by_dice(method, workload):
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    model, rows, past, _ = workload
    data = dice_ml.Data(
        dataframe=past.assign(approved=model.predict(past)),
        continuous_features=list(past),
        outcome_name="approved",
    )
    explainer = dice_ml.Dice(data, dice_ml.Model(model, backend="sklearn"), method=method)

    def search(n_rows):
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002 (DiCE draws from the global generators)
        changed = rows[:n_rows].astype(float)
        for label in changed.index:
            with contextlib.suppress(UserConfigValidationException):  # It found no plan.
                result = explainer.generate_counterfactuals(
                    rows.loc[[label]], 1, desired_class=1, features_to_vary=CHANGE
                ).cf_examples_list[0]
                sparse = result.final_cfs_df_sparse
                plan = result.final_cfs_df if sparse is None else sparse
                changed.loc[label] = plan[rows.columns].iloc[0].astype(float)
        return changed

    return judged(search, workload)


def recourse():
    workload = applicants()
    ours = [
        {"Search": f"`max_changes={n}`"} | judged(partial(plans, workload, n), workload)
        for n in (1, 2, 3)
    ]
    theirs = [
        {"Search": f"DiCE, {method}"} | peer(by_dice, method, workload)
        for method in ("random", "genetic")
    ]
    return [ours + theirs]

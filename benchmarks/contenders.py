"""Each library's way from a fitted model and a DataFrame to values.

A background of None asks for path-dependent values, and `pairs` for interactions. A contender
raises NotImplementedError where it offers no such thing.
"""

import numpy as np

import shapframe as sf


def library_of(model):
    return type(model).__module__.partition(".")[0]


def ours(model, rows, background, pairs, n_jobs=None):
    verb = sf.interactions if pairs else sf.explain
    return verb(rows, model, background=background, n_jobs=n_jobs, progress=False).values[..., 0]


def ours_on_one_thread(model, rows, background, pairs):
    return ours(model, rows, background, pairs, n_jobs=1)


def predict(model, rows, background, pairs):
    getattr(model, "predict_proba", model.predict)(rows)


def own(model, rows, background, pairs):
    """The contributions that the model's library computes itself."""
    if library_of(model) == "catboost":
        from catboost import Pool

        # With a background, CatBoost asks for labels, though they do not enter these values.
        pool = Pool(rows) if background is None else Pool(rows, np.arange(len(rows)) % 2)
        reference = None if background is None else Pool(background)
        found = model.get_feature_importance(pool, type="ShapValues", reference_data=reference)
    elif library_of(model) == "xgboost" and background is None:
        from xgboost import DMatrix

        booster = model.get_booster()
        found = booster.predict(DMatrix(rows), pred_contribs=not pairs, pred_interactions=pairs)
    elif library_of(model) == "lightgbm" and background is None:
        found = model.predict(rows, pred_contrib=True)
    else:
        raise NotImplementedError
    return found[:, :-1, :-1] if pairs else found[:, :-1]


def by_shap(model, rows, background, pairs):
    import shap

    if background is not None:
        if pairs:
            raise NotImplementedError
        background = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, background)
    if pairs:
        return explainer.shap_interaction_values(rows)
    return explainer.shap_values(rows, check_additivity=False)


def by_woodelf(model, rows, background, pairs):
    from woodelf import WoodelfExplainer

    if library_of(model) == "catboost":
        raise NotImplementedError
    explainer = WoodelfExplainer(model, background)
    verb = explainer.shap_interaction_values if pairs else explainer.shap_values
    return verb(rows, verbose=False)


def by_shapiq(model, rows, background, pairs):
    """On its own kernels. Left to itself, it hands large interventional jobs to Woodelf."""
    import shapiq

    options = {"index": "k-SII", "max_order": 2} if pairs else {}
    if background is not None:
        options |= {"mode": "interventional", "reference_dataset": background.to_numpy()}
    found = shapiq.TreeExplainer(model, backend="shapiq", **options).explain_X(rows.to_numpy())
    checked = [found[i] for i in range(min(len(rows), 64))]  # Converting more would slow it.
    if pairs:
        singles = [np.diag(one.get_n_order_values(1)) for one in checked]
        return np.array([one.get_n_order_values(2) / 2 for one in checked]) + singles
    return np.array([one.get_n_order_values(1) for one in checked])


PEERS = {"own": own, "shap": by_shap, "Woodelf": by_woodelf, "shapiq": by_shapiq}

"""The default model on the credit world: fitting beside LightGBM, and explaining beside shap."""

import lightgbm
import shap
import xgboost
from timing import best_time

import shapframe as sf

applicants = sf.make_credit(100_000, seed=0)
X, y = applicants[sf.FORM], applicants["repaid"]
size = {"n_estimators": 150, "max_depth": 3, "learning_rate": 0.05, "reg_lambda": 1, "max_bin": 32}

ours, model = best_time(lambda: applicants.xai.fit("repaid", features=sf.FORM))
peer = lightgbm.LGBMClassifier(**size, num_leaves=8, min_child_samples=80, verbose=-1)
theirs, _ = best_time(lambda: peer.fit(X, y))
print(f"fit: {ours:.2f} s, LightGBM {theirs:.2f} s: {ours / theirs:.2f} times its time")

X.xai.explain(model, progress=False)
ours = best_time(lambda: X.xai.explain(model))[0] / len(X)
explainer = shap.TreeExplainer(xgboost.XGBClassifier(**size).fit(X, y), X[:100])
theirs = best_time(lambda: explainer(X[:2000]))[0] / 2000
print(
    f"explain: {ours * 1e6:.2f} µs a row against {len(model.background):,} background rows, "
    f"shap {theirs * 1e6:,.0f} µs against 100: {theirs / ours:,.0f} times faster"
)

"""The tree benchmarks' cells: `CELLS[name]()` gives a model, rows to explain and a background."""

import numpy as np
import pandas as pd


def table(n_features, n_rows=100_000, seed=0):
    """float32 columns in correlated pairs, and a binary target with interactions."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    x[:, 1::2] += 0.7 * x[:, ::2]
    main = x @ (rng.normal(size=n_features) / np.sqrt(1 + np.arange(n_features)))
    joint = x[:, 0] * x[:, 3] + np.sin(2 * x[:, 2]) * x[:, 5] + (x[:, 4] > 0) * x[:, 7]
    target = main + joint + rng.logistic(size=n_rows) > 0
    return pd.DataFrame(x).add_prefix("x"), target.astype(int)


def boosted(n_features, n_trees, depth, n_rows):
    from xgboost import XGBClassifier

    X, y = table(n_features)
    model = XGBClassifier(n_estimators=n_trees, max_depth=depth, learning_rate=0.1)
    return model.fit(X, y), X[:n_rows], X[-10_000:]


def leafwise():
    from lightgbm import LGBMClassifier

    X, y = table(30)
    return LGBMClassifier(verbose=-1).fit(X, y), X, X[-10_000:]


def oblivious():
    from catboost import CatBoostClassifier

    X, y = table(30)
    model = CatBoostClassifier(iterations=300, depth=6, verbose=0, allow_writing_files=False)
    return model.fit(X, y), X, X[-10_000:]


def forest():
    from sklearn.ensemble import RandomForestRegressor

    X, y = table(30)
    model = RandomForestRegressor(30, max_features=0.3, random_state=0, n_jobs=-1)
    return model.fit(X[:10_000], y[:10_000]), X[20_000:21_000], X[:100]


CELLS = {
    "shallow": lambda: boosted(10, 150, 3, 100_000),
    "typical": lambda: boosted(30, 300, 6, 100_000),
    "deep": lambda: boosted(30, 100, 10, 10_000),
    "leafwise": leafwise,
    "oblivious": oblivious,
    "forest": forest,
}

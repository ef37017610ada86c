"""A Dask frame gives the same result lazily, on threads and on a real cluster."""

import datetime as dt
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import catboost
import dask
import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import xgboost
from awkward import INDEXES, typed_frame
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shapframe as sf
from shapframe.binding import PreparedExplainer
from shapframe.runtime import threads

pytestmark = pytest.mark.slow

FEW = ["income", "debt_ratio", "late_payments"]


def split(frame, *cuts):
    """A Dask frame with exactly these partitions, and with its objects left as they are."""
    ends = [0, *cuts, len(frame)]
    parts = [frame.iloc[ends[i] : ends[i + 1]] for i in range(len(ends) - 1)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda i: parts[i], range(len(parts)), meta=frame.iloc[:0])


def assert_same(lazy, eager):
    found = lazy.compute()
    xr.testing.assert_allclose(found, eager, rtol=0, atol=1e-10)
    assert (found.name, found.attrs, list(found.coords)) == ("phi", eager.attrs, list(eager.coords))
    for name, own in eager.coords.items():
        assert (lazy[name].dtype, found[name].dtype) == (own.dtype, own.dtype), name
        assert found[name].attrs == own.attrs, name
    pd.testing.assert_frame_equal(found.xai.feature_values(), eager.xai.feature_values())


class Logged:
    """A model that notes in a file what is done with it, in whichever process."""

    def __init__(self, path):
        self.path = path

    def __call__(self, frame):
        return frame["income"] * frame["debt_ratio"] + frame["late_payments"]

    def __setstate__(self, state):
        vars(self).update(state)
        with open(self.path, "a") as log:
            print(os.getpid(), file=log)


@pytest.fixture
def explained(monkeypatch):
    """The sizes of the frames that have been explained in this process."""
    sizes, solve = [], PreparedExplainer.solve

    def noting(prepared, frame, *arguments, **options):
        sizes.append(len(frame))
        return solve(prepared, frame, *arguments, **options)

    monkeypatch.setattr(PreparedExplainer, "solve", noting)
    return sizes


@pytest.fixture(scope="module")
def typed():
    frame = typed_frame(300).rename_axis("row")
    frame["some_numbers"] = np.array([1] * 150 + ["a", 2.5] * 75, dtype=object)
    frame["dates"] = np.array([None] * 100 + [dt.date(2020, 1, 1 + i % 28) for i in range(200)])
    frame["many_codes"] = pd.Categorical(np.arange(300) % 40)
    frame.loc[:99, ["mixed", "text", "grade", "float"]] = None
    score = frame["float"].fillna(1) + (frame["text"] == "rent") + frame["small"]
    model = frame.assign(y=score).xai.fit("y", n_trees=10, min_leaf=5)
    options = {"method": "path_dependent", "groups": {"pair": ["flag", "coded"]}}
    lazy = split(frame, 100, 100, 150, 151).xai.explain(model, **options)
    return lazy, frame.xai.explain(model, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"method": ["interventional", "path_dependent"], "output": [0, 1]},
        {"method": "path_dependent"},
        {"algorithm": "permutation", "tol": 0, "budget": 400, "scale": "probability"},
    ],
    ids=["several", "no background", "sampled"],
)
def test_the_result_is_the_same(options, applicants, credit_model, explained):
    rows, options = applicants[:40], options | {"background": applicants[-5:]}
    lazy = sf.explain(split(rows, 0, 25, 25, 26), credit_model, **options)
    assert (lazy.chunksizes["sample"], explained) == ((25, 1, 14), [])
    assert_same(lazy, rows.xai.explain(credit_model, **options))


def test_every_dtype_also_where_a_partition_has_only_missing_values(typed):
    assert_same(*typed)


@pytest.mark.parametrize("index", ["duplicate", "tuples", "categorical", "zoned", "multi"])
def test_row_labels(index, applicants, credit_model):
    rows = applicants[:4].set_axis(INDEXES[index])
    assert_same(sf.Explainer(credit_model)(split(rows, 1)), rows.xai.explain(credit_model))


def test_a_frame_without_rows(applicants, credit_model, tmp_path):
    lazy = split(applicants[:0], 0).xai.explain(credit_model)
    assert_same(lazy, applicants[:0].xai.explain(credit_model))
    lazy.xai.save(tmp_path / "phi.zarr")
    assert sf.load(tmp_path / "phi.zarr").shape == (0, len(sf.FORM), 1)


def test_the_guard_runs_on_every_partition(applicants, credit_model):
    class Drifting(sf.BoostedTrees):
        def logit(self, df):
            return super().logit(df) + (df.index == 29)

    model = Drifting(**vars(replace(credit_model, background=applicants[-5:])))
    lazy = split(applicants[:30], 10, 20).xai.explain(model)
    assert lazy[:20].compute().xai.check().max() < 1e-9
    with pytest.raises(sf.ModelMismatchError, match="row 29"):
        lazy.compute()


def test_rows_that_change_between_passes_are_refused(applicants, credit_model):
    rng = np.random.default_rng(0)
    frame = split(applicants[:30], 10).map_partitions(
        lambda rows: rows.sample(frac=1, random_state=rng).reset_index(drop=True)
    )
    with pytest.raises(ValueError, match=r"another order.*persist"):
        frame.xai.explain(credit_model).compute()


@pytest.mark.parametrize(("n_jobs", "pools"), [(None, False), (2, True)])
def test_a_task_takes_one_thread_unless_asked(n_jobs, pools, applicants, credit_model, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    lazy = split(pd.concat([applicants] * 12), 18_000).xai.explain(credit_model, n_jobs=n_jobs)
    started, pool = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(
        threads, "ThreadPoolExecutor", lambda n, **kw: started.append(n) or pool(n, **kw)
    )
    lazy.compute()
    assert set(started) == ({2} if pools else set())


@pytest.mark.parametrize("verb", ["importance", "effect", "save"])
def test_a_verb_explains_each_partition_once_and_gathers_none(
    verb, typed, explained, tmp_path, monkeypatch
):
    lazy, gathered = typed[0].xai.delta_probability(link="logistic"), []
    finalize = dask.array.core.concatenate3
    monkeypatch.setattr(
        dask.array.core,
        "concatenate3",
        lambda parts: gathered.append(finalize(parts)) or gathered[-1],
    )
    arguments = {"importance": [], "effect": ["single"], "save": [tmp_path / "phi.zarr"]}
    getattr(lazy.xai, verb)(*arguments[verb])
    assert sorted(explained) == [1, 50, 100, 149]
    assert all(len(array) < len(lazy) for array in gathered)
    lazy.data.compute()
    assert len(gathered[-1]) == len(lazy)


@pytest.mark.parametrize(
    "verb",
    [
        sf.to_frame,
        sf.check,
        sf.to_shap,
        sf.reasons,
        sf.report,
        sf.plot.beeswarm,
        sf.plot.heatmap,
        sf.plot.link,
        sf.compare,
        sf.plot.compare,
    ],
    ids=lambda verb: verb.__module__.split(".", 1)[1] + "." + verb.__name__,
)
def test_a_verb_that_gathers_explains_each_partition_once(
    verb, applicants, credit_model, explained, tmp_path
):
    methods = ["interventional", "path_dependent"]
    lazy = split(applicants[:100], 30).xai.explain(credit_model, method=methods)
    options = {} if verb.__name__ == "compare" else {"method": methods[0]}
    explained.clear()
    verb(lazy, *([tmp_path / "report.html"] if verb is sf.report else []), **options)
    assert sorted(explained) == [30, 70]


def test_feature_values_explain_nothing(applicants, credit_model, explained):
    lazy = split(applicants[:100], 30).xai.explain(credit_model)
    explained.clear()
    assert lazy.xai.feature_values()["income"].tolist() == applicants["income"][:100].tolist()
    assert explained == []


def test_a_waterfall_explains_only_the_partition_of_its_row(applicants, credit_model, explained):
    lazy = split(applicants[:100], 30).xai.explain(credit_model)
    explained.clear()
    lazy.xai.plot.waterfall(position=50)
    assert explained == [70]


def test_importance_and_effects_are_the_same(typed):
    lazy, eager = (phi.xai.delta_probability(link="logistic") for phi in typed)
    pd.testing.assert_series_equal(lazy.xai.importance(), eager.xai.importance())
    lazy = lazy.persist()
    for feature in eager["feature"].values:
        pd.testing.assert_frame_equal(lazy.xai.effect(feature), eager.xai.effect(feature))
    for feature, options in [
        ("float", {"bins": [-1, 0, 1], "by": "grade"}),
        ("text", {"by": "zoned", "by_bins": 2}),
    ]:
        pd.testing.assert_frame_equal(
            *(phi.xai.effect(feature, **options) for phi in (lazy, eager))
        )


@settings(max_examples=15)
@given(
    seed=st.integers(0, 99),
    distinct=st.sampled_from([2, 13, 10_000]),
    chunk=st.integers(40, 399),
    bins=st.none() | st.integers(1, 30),
    ordered=st.booleans(),
)
def test_lazy_quantile_bins_are_exact(seed, distinct, chunk, bins, ordered):
    rng = np.random.default_rng(seed)
    x = rng.choice([np.nan, np.inf, *rng.normal(size=distinct - 1)], 400)
    frame = pd.DataFrame({"x": np.sort(x) if ordered else x})
    phi = sf.from_values(1e6 + rng.normal(size=(400, 1)), frame, base=0.0)
    found = phi.chunk(sample=chunk).xai.effect("x", bins=bins)
    pd.testing.assert_frame_equal(found, phi.xai.effect("x", bins=bins), rtol=1e-8)


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_a_lazy_result_is_saved_whole(typed, suffix, tmp_path):
    typed[0].xai.save(tmp_path / f"phi{suffix}")
    back = sf.load(tmp_path / f"phi{suffix}")
    assert_same(back, typed[1])
    assert not any(back["stderr"].values.strides)


def test_a_store_loads_lazily_and_can_replace_itself(applicants, credit_model, tmp_path):
    rows = applicants[:9].assign(kind="a")
    phi = rows.xai.explain(credit_model, method="path_dependent", features=[*sf.FORM, "kind"])
    phi.xai.save(path := tmp_path / "phi.zarr")
    lazy = sf.load(path, lazy=True)
    assert None not in (lazy.chunks, lazy["label_kind"].chunks, lazy["stderr"].chunks)
    assert_same(lazy, phi)
    lazy[2:].xai.save(path)
    xr.testing.assert_identical(sf.load(path), phi[2:])


def test_other_verbs_say_what_to_do(applicants, credit_model):
    frame = split(applicants, 10)
    for attempt in (
        lambda: frame.xai.fit("repaid"),
        lambda: frame.xai.extend_credit(),
        lambda: credit_model.proba(frame),
    ):
        with pytest.raises(TypeError, match=r"ddf.compute\(\)"):
            attempt()
    with pytest.raises(KeyError, match="lacks the column 'income'"):
        frame.drop(columns="income").xai.explain(credit_model)


@pytest.mark.parametrize(
    "imports",
    [
        "import shapframe; assert 'dask' not in sys.modules; import dask.dataframe as dd",
        "import dask.dataframe as dd, shapframe",
    ],
    ids=["shapframe first", "dask first"],
)
def test_the_accessor_is_there_whichever_is_imported_first(imports):
    code = f"import sys; {imports}; print(dd.from_dict({{'x': [1]}}, 1).xai.explain.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "explain\n"


ESTIMATORS = {
    "xgboost": xgboost.XGBClassifier(n_estimators=3),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, verbose=-1),
    "catboost": catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False),
    "forest": RandomForestClassifier(3, max_depth=3),
    "pipeline": make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=3)),
    "linear": make_pipeline(StandardScaler(), LogisticRegression()),
    "black box": GaussianNB(),
}


def assert_survives_pickling(explainer, rows):
    before = explainer(rows)
    xr.testing.assert_identical(pickle.loads(pickle.dumps(explainer))(rows), before)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_explainer_of_any_model_survives_pickling(name, applicants):
    model = ESTIMATORS[name].fit(applicants[FEW], applicants["repaid"])
    methods = {scale: sf.Method("interventional", scale=scale) for scale in ("raw", "probability")}
    explainer = sf.Explainer(model, background=applicants[:20], method=methods)
    assert_survives_pickling(explainer, applicants[-3:])


def test_an_explainer_of_any_method_survives_pickling(applicants):
    model = applicants.xai.fit("repaid", features=FEW, n_trees=5, keep_background=100)
    names = ["interventional", "conditional", "path_dependent", "joint_marginal", "uniform"]
    methods = {name: sf.Method(name) for name in names}
    for algorithm in ("exact", "permutation", "kernel"):
        methods[algorithm] = sf.Method("interventional", algorithm=algorithm)
    assert_survives_pickling(sf.Explainer(model, method=methods, tol=0.5), applicants[-3:])


def test_a_pickled_explainer_leaves_its_tables_behind(applicants, credit_model):
    explainer = sf.Explainer(credit_model)
    fresh = len(pickle.dumps(explainer))
    explainer(applicants)
    assert len(pickle.dumps(explainer)) < fresh + 1000


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_from_parquet_to_zarr_on_a_cluster(cluster, applicants, credit_model, tmp_path):
    dd.from_pandas(applicants, 5).to_parquet(tmp_path / "rows")
    eager = applicants.query("income < 60").xai.explain(credit_model).xai.delta_probability()
    with dask.config.set(scheduler=cluster):
        frame = dd.read_parquet(tmp_path / "rows").query("income < 60")
        lazy = frame.xai.explain(credit_model).xai.delta_probability()
        lazy.xai.save(tmp_path / "phi.zarr")
        pd.testing.assert_series_equal(lazy.xai.importance(), eager.xai.importance())
        pd.testing.assert_frame_equal(lazy.xai.effect("income"), eager.xai.effect("income"))
    assert_same(sf.load(tmp_path / "phi.zarr"), eager)


def test_a_worker_receives_the_explainer_once(cluster, applicants, tmp_path):
    model, rows = Logged(tmp_path / "log"), applicants[FEW]
    workers = {str(pid) for pid in cluster.run(os.getpid).values()}
    cluster.run(sys.path.append, os.path.dirname(__file__))
    with dask.config.set(scheduler=cluster):
        lazy = dd.from_pandas(rows, 24).xai.explain(model, background=rows[:5])
        assert_same(lazy, rows.xai.explain(model, background=rows[:5]))
    received = [pid for pid in model.path.read_text().split() if pid in workers]
    assert len(workers) == 2
    assert 1 <= len(received) == len(set(received))

"""Every verb that takes a frame and a model, on the inputs that all of them must handle alike.

A new verb joins by a line in `VERBS`. Each trial holds it to its own answer on a plain input that
means the same, or to a refusal or a warning that names the cause.
"""

import inspect
import re
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import shapframe as sf

pytestmark = pytest.mark.slow

NUMBERS, FEATURES = ["income", "debt"], ["income", "debt", "home"]
HOMES = {"free": 0.0, "own": 1.5, "rent": -1.0}


def score(rows, of_home):
    return rows.income - rows.debt + rows.income * rows.debt * of_home / 2 + of_home


def chance(rows):
    return expit(score(rows, rows.home.map(HOMES).astype(float)))


def make_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 2)).round(2), columns=NUMBERS)
    rows["home"] = rng.choice(list(HOMES), n_rows)
    rows["region"] = rng.choice(["north", "south"], n_rows)
    luck = chance(rows) - rng.random(n_rows)
    rows["repaid"] = 1 * (luck > 0)
    rows["grade"] = np.select([luck > 0, luck > -0.3], ["good", "poor"], "bad")
    rows["count"] = np.select([chance(rows) > 0.85, rows.debt > 0], [30, 2], 1)
    return rows


TRAINING, PAST = make_table(400, seed=0), make_table(60, seed=1)
RECENT = make_table(24, seed=2).sort_values("debt", ascending=False, ignore_index=True)
"""Its first applicant is declined."""


@cache
def pipeline(target="repaid"):
    """Trees for two classes, and a linear model for three."""
    encoder = make_column_transformer(
        ("passthrough", NUMBERS), (OneHotEncoder(handle_unknown="ignore"), ["home"])
    )
    booster = LGBMClassifier(n_estimators=6, learning_rate=0.4, num_leaves=6, verbose=-1, n_jobs=1)
    last = booster if target == "repaid" else LogisticRegression()
    return make_pipeline(encoder, last).fit(TRAINING[FEATURES], TRAINING[target])


def directly(verb, rows, model, **options):
    """Call a function, or else prepare an object and call that."""
    return verb(model, **options)(rows) if inspect.isclass(verb) else verb(rows, model, **options)


def on_two_folds(verb, rows, model, **options):
    """The folds are the even and the odd labels, so that the copies of a row stay together."""
    labels = rows.index if isinstance(rows, pd.DataFrame) else RECENT.index
    halves = [np.flatnonzero(labels % 2 == half) for half in (0, 1)]
    cv = {"estimator": [model] * 2, "indices": {"train": halves[::-1], "test": halves}}
    return verb(rows, cv, **options).drop_duplicates("sample")


def as_a_line(verb, rows, model, **options):
    return verb(rows, model, **options).to_frame().T


def as_a_page(verb, rows, model, **options):
    """The page's mean predictions, mean outcomes and importances."""
    with TemporaryDirectory() as folder:
        page = verb(rows, model, Path(folder, "page.html"), **options).read_text("utf-8")
    sections = "".join(page[page.index('<h2 id="performance"') :].split("<h2")[1:3])
    names = "|".join(["Mean prediction", "Mean outcome", *FEATURES])
    cells = re.findall(rf"<tr><td>({names})</td><td>([\d.]+)%?</td><td>([\d.]+)%?</td>", sections)
    assert len(cells) >= 4
    return pd.DataFrame(cells).set_index(0).astype(float)


def by_feature(verb, rows, model, **options):
    """Proxies in an order that does not depend on the folds."""
    return verb(rows, model, **options).sort_index()


def on_many_copies(verb, rows, model, **options):
    """Segments need more rows than the other verbs."""
    join = {pd.DataFrame: pd.concat, pl.DataFrame: pl.concat, dd.DataFrame: dd.concat}
    return verb(join[type(rows)]([rows] * 20) if type(rows) in join else rows, model, **options)


def as_if_refitted(verb, rows, model, **options):
    """The estimator is a function that returns the model, whatever rows it is given."""
    options = {"features": list(getattr(model, "feature_names_in_", FEATURES))} | options
    return verb(rows, lambda *training, **weights: model, **options)


class Verb(NamedTuple):
    function: Callable
    arguments: dict
    refuses: str = ""
    """Which of "weights", "groups", "output", "record" and "dask" it does not take."""
    call: Callable = directly
    draws_rows: bool = False
    """Whether its answer depends on which rows it draws at random."""
    tests_rows: bool = False
    """Whether its answer is that of a test, to which two rows say more than one of weight 2."""

    def __str__(self):
        return self.function.__name__

    @property
    def parameters(self):
        return inspect.signature(self.function).parameters

    def __call__(self, rows, model, background=PAST, **options):
        """Its answer as a table. It gets the background and the scale if it takes them."""
        shared = {"background": background, "scale": options.pop("scale", None)}
        shared = {k: v for k, v in shared.items() if k in self.parameters and v is not None}
        answer = self.call(self.function, rows, model, **self.arguments | shared | options)
        return as_table(answer.compute() if hasattr(answer, "compute") else answer)


SCORED = {"target": "repaid"}
REASONS = {"cutoff": 0.5, "band": 0.5, "resamples": 0}
INDEPENDENT = {"conditioners": ["independence"]}
VERBS = [
    Verb(sf.explain, {}),
    Verb(sf.Explainer, {}),
    Verb(sf.interactions, {}),
    Verb(sf.contrast, {}),
    Verb(sf.explain_folds, {}, "record", on_two_folds),
    Verb(sf.rank_conditioners, INDEPENDENT, "record", draws_rows=True),
    Verb(sf.gaps, {"by": "region"}, "record"),
    Verb(sf.drift, {"by": "region"}, "record"),
    Verb(sf.proxies, {"by": "region", "baseline": "north"}, "record", by_feature),
    Verb(sf.predict, {}, "weights groups"),
    Verb(sf.evaluate, SCORED, "groups record", as_a_line),
    Verb(sf.evaluate, SCORED | {"by": "region"}, "groups record"),
    Verb(sf.disparity, SCORED | {"by": "region", "cutoff": 0.5}, "groups record"),
    Verb(sf.permutation_importance, SCORED, "record", draws_rows=True),
    Verb(sf.weak_spots, SCORED | {"max_segments": 1}, "record", on_many_copies, tests_rows=True),
    Verb(sf.partial_dependence, {"feature": "debt", "grid": [-1, 0, 1]}, "groups record"),
    Verb(sf.monotonicity, {"directions": {"income": -1, "debt": -1}}, "groups record"),
    Verb(sf.select_features, SCORED, "output record", as_if_refitted, tests_rows=True),
    Verb(sf.refit_importance, SCORED, "record", as_if_refitted, tests_rows=True),
    Verb(sf.denial_reasons, REASONS),
    Verb(sf.DenialReasons, REASONS),
    Verb(sf.recourse, {"cutoff": 0.5, "change": NUMBERS}, "groups"),
    Verb(sf.audit, SCORED | {"n_effects": 0, "directions": {"debt": -1}}, "record", as_a_page),
]
NOT_VERBS = {sf.member, sf.derive}
"""They take a model, but no rows."""

every_verb = pytest.mark.parametrize("verb", VERBS, ids=str)


@pytest.fixture(autouse=True)
def unrendered_pictures(monkeypatch):
    """Rendering takes most of an audit's time, and no trial looks at a picture."""
    monkeypatch.setattr(Figure, "savefig", lambda figure, file, **options: file.write(b"picture"))


def as_table(answer):
    if not isinstance(answer, xr.DataArray):
        return pd.DataFrame(answer)
    if "reference" in answer.dims:  # A contrast, whose references may be weighted or repeated.
        weights = answer.coords.get("reference_weight", xr.ones_like(answer.reference, float))
        answer = answer.weighted(weights.reset_coords(drop=True)).mean("reference")
    table = answer.to_dataframe("contribution")
    return table[table.columns.intersection(["contribution", "base", "prediction"])]


def assert_same(actual, expected, but=()):
    assert len(expected)
    actual, expected = (
        table.drop(columns=list(but), errors="ignore") for table in (actual, expected)
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-9)


@cache
def _plain(position):
    return VERBS[position](RECENT, pipeline())


def plain(verb):
    """Its answer for the pipeline, on the frame as it is."""
    return _plain(VERBS.index(verb))


def test_every_public_name_that_takes_a_model_is_listed():
    public = [getattr(module, name) for module in (sf, sf.plot) for name in module.__all__]
    errors = [entry for entry in public if inspect.isclass(entry) and issubclass(entry, Exception)]
    taking = {
        entry
        for entry in public
        if callable(entry) and entry not in errors
        if {"model", "models", "estimator", "cv"} & set(inspect.signature(entry).parameters)
    }
    assert taking == {verb.function for verb in VERBS} | NOT_VERBS


@every_verb
def test_columns_in_another_order_match_by_name(verb):
    turned = [frame[frame.columns[::-1]] for frame in (RECENT, PAST)]
    assert_same(verb(turned[0], pipeline(), turned[1]), plain(verb))


@every_verb
def test_columns_in_another_order_reach_a_model_without_names_as_features_lists_them(verb):
    named, unnamed = (
        LogisticRegression().fit(inputs, TRAINING.repaid)
        for inputs in (TRAINING[NUMBERS], TRAINING[NUMBERS].to_numpy())
    )
    turned = [frame[frame.columns[::-1]] for frame in (RECENT, PAST)]
    assert_same(verb(turned[0], unnamed, turned[1], features=NUMBERS), verb(RECENT, named))


@every_verb
def test_a_derived_model_is_a_function_of_its_sources(verb):
    def with_gap(rows):
        return rows.assign(gap=rows.income - rows.debt * (rows.home == "rent"))[["gap"]]

    fitted = DecisionTreeClassifier(min_samples_leaf=40).fit(with_gap(TRAINING), TRAINING.repaid)
    model = sf.derive(fitted, gap="income - debt * (home == 'rent')")

    def by_hand(rows):
        return fitted.predict_proba(with_gap(rows))[:, 1]

    expected = verb(RECENT, by_hand, features=FEATURES, scale="response")
    assert_same(verb(RECENT, model, scale="response"), expected, but=["good_class"])


@every_verb
def test_an_unknown_label_is_named(verb):
    rows = RECENT.assign(home=RECENT.home.where(RECENT.home == "free", "boat"))
    if verb.function is sf.drift:  # Finding such labels is its job, so its table names them.
        assert set(verb(rows, pipeline()).cause.xs("home", level=1)) == {"unseen label 'boat'"}
        return
    with warnings.catch_warnings():  # The warning ends the call, since its answer is of no use.
        warnings.simplefilter("error", sf.ShapframeWarning)
        with pytest.raises(sf.ShapframeWarning, match="'home'.*'boat'"):
            verb(rows, pipeline())


@every_verb
def test_a_function_that_depends_on_its_batch_is_named(verb):
    def centred(rows):
        return chance(rows.assign(income=rows.income - rows.income.mean()))

    with warnings.catch_warnings():
        warnings.simplefilter("error", sf.ShapframeWarning)
        with pytest.raises((sf.ModelMismatchError, sf.ShapframeWarning), match="in its batch"):
            verb(RECENT, centred, features=FEATURES)


@every_verb
def test_polars_gives_what_pandas_gives(verb):
    assert_same(verb(pl.from_pandas(RECENT), pipeline(), pl.from_pandas(PAST)), plain(verb))


SIZED = "^(stderr|alert|cause|scored)$|^rows$|(^|_)(low|high)$"
"""The names of figures that depend on the number of rows."""


def repeated(frame):
    return frame.loc[frame.index.repeat(frame["count"])]


@every_verb
def test_a_weight_of_two_is_that_row_twice(verb):
    if "weights" in verb.refuses:
        with pytest.raises(TypeError, match="weights"):
            verb(RECENT, pipeline(), weights="count")
        return
    # The weights are the background's if there is one, and two verbs weigh both of their tables.
    weighs_rows = "background" not in verb.parameters or verb.function in (sf.audit, sf.drift)
    many = {"n_repeats": 20} if "n_repeats" in verb.parameters else {}
    weighted = verb(RECENT, pipeline(), weights="count", **many)
    if verb.tests_rows:  # Its own tests hold its weighted figures to their formulas.
        assert not weighted.equals(plain(verb))
        assert_same(verb(RECENT.assign(count=2), pipeline(), weights="count"), plain(verb))
        return
    expected = verb(repeated(RECENT) if weighs_rows else RECENT, pipeline(), repeated(PAST), **many)
    if verb.draws_rows:
        gaps = [abs(table - expected).iloc[:, 0].sum() for table in (weighted, plain(verb))]
        assert gaps[0] < gaps[1] / 3
    else:
        assert not weighted.equals(plain(verb))
        # To an interval a weight is a sampling weight, and each row is one observation.
        held_out = ["auc"] if verb.function is sf.proxies else []  # Copies fall in other folds.
        sized = ["reference_rows", *weighted.filter(regex=SIZED), *held_out]
        assert_same(weighted, expected, but=sized)


@every_verb
def test_a_group_of_one_hot_columns_is_the_column_of_labels(verb):
    def of_flags(rows):
        return expit(score(rows, rows[list(HOMES)].to_numpy(float) @ list(HOMES.values())))

    rows, background = (frame.join(pd.get_dummies(frame.home)) for frame in (RECENT, PAST))
    options = {"features": [*NUMBERS, *HOMES], "groups": {"home": list(HOMES)}}
    if "groups" in verb.refuses:
        with pytest.raises(TypeError, match="groups"):
            verb(rows, of_flags, background, **options)
        return
    grouped = verb(rows, of_flags, background, **options)
    assert_same(grouped, verb(RECENT, chance, features=FEATURES), but=["value", "reason", "rule"])


@every_verb
def test_one_of_several_classes_is_the_librarys_probability_of_it(verb):
    model = pipeline("grade")

    def of_good(rows):
        return model.predict_proba(rows)[:, list(model.classes_).index("good")]

    rows, background = (frame.assign(repaid=frame.grade) for frame in (RECENT, PAST))
    if "output" in verb.refuses:
        with pytest.raises(TypeError, match="output"):
            verb(rows, model, background, output="good")
        return
    chosen = verb(rows, model, background, output="good", scale="response")
    expected = verb(RECENT, of_good, features=FEATURES, scale="response")
    assert_same(chosen, expected, but=["good_class"])


@every_verb
def test_one_record_is_a_frame_of_one_row(verb):
    record = RECENT.iloc[0].to_dict()
    if "record" in verb.refuses:
        with pytest.raises((TypeError, ValueError), match="DataFrame, not dict|at least two rows"):
            verb(record, pipeline())
    else:
        assert_same(verb(record, pipeline()), plain(verb)[: len(verb(RECENT[:1], pipeline()))])


@every_verb
def test_dask_gives_what_pandas_gives(verb):
    lazy = dd.from_pandas(RECENT, npartitions=3)
    if "dask" in verb.refuses:
        with pytest.raises(TypeError, match="not a Dask one"):
            verb(lazy, pipeline())
    else:
        answer = verb(lazy, pipeline())
        if "row" in answer and "sample" in answer:  # Each partition numbers its own lines.
            answer = answer.reset_index(drop=True)
        assert_same(answer, plain(verb))

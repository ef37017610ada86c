"""What was released keeps working: its names, parameters, defaults and pickled models."""

import json
import pickle
from importlib import import_module
from pathlib import Path

import pytest
import surface
from numpy.testing import assert_allclose, assert_array_equal

import shapframe as sf

DATA = Path(__file__).parent / "data"
RELEASED = {
    (path.stem.removeprefix("surface-"), name): entry
    for path in sorted(DATA.glob("surface-*.json"))
    for name, entry in json.loads(path.read_text("utf-8")).items()
}
TODAY = surface.surface()
# The one default that differs: at 25, a plot of the 50 states named only half of them.
RAISED_DEFAULTS = {("dependence", "max_levels"): "60"}


def expected_parameters(released, name):
    verb = name.rpartition(".")[2]
    return [
        [parameter, kind, RAISED_DEFAULTS.get((verb, parameter), default)]
        for parameter, kind, default in released.get("parameters", [])
    ]


@pytest.mark.parametrize(("release", "name"), RELEASED)
def test_a_released_name_takes_the_same_calls(release, name):
    released, today = RELEASED[release, name], TODAY[name]
    assert today.get("items") == released.get("items")
    assert set(released.get("bases", ())) <= set(today.get("bases", ()))
    before, now = expected_parameters(released, name), today.get("parameters", [])
    positional = [one for one in before if one[1] != "KEYWORD_ONLY"]
    assert [one[:2] for one in now[: len(positional)]] == [one[:2] for one in positional]
    optional = [[parameter, kind, None] for parameter, kind, _ in now]  # A default may be added.
    assert [one for one in before if one not in now + optional] == []
    assert [one for one in now if one not in before and one[2] is None] == []


def test_a_released_object_can_be_imported_from_the_module_that_defined_it():
    members = surface.members()
    for (_, name), released in RELEASED.items():
        if "defined" in released:
            module, attribute = released["defined"]
            assert getattr(import_module(module), attribute) is members[name]


def test_a_pickled_model_predicts_and_explains_as_it_did():
    """The model had predicted before it was pickled, so the file holds its compiled form too."""
    model, logits, values = pickle.loads((DATA / "model-782d72e.pickle").read_bytes())
    assert isinstance(model, sf.BoostedTrees)
    assert_array_equal(model.logit(model.background), logits)
    assert_allclose(model.background.xai.explain(model)[..., 0], values, rtol=0, atol=1e-12)

"""Check a model of your own, and an explainer of your own, on generated frames."""

import pandas as pd
from hypothesis import given, settings

import shapframe as sf
from shapframe.testing import assert_dummy, assert_efficiency, assert_symmetry, frames

households = frames(numeric=["wage", "bonus", "shoe_size"], categorical=[], missing=False)
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def tax(frame: pd.DataFrame) -> pd.Series:
    return 0.3 * (frame.wage + frame.bonus).clip(lower=0)


@quick
@given(households, households)
def shapframe_keeps_the_axioms(rows: pd.DataFrame, background: pd.DataFrame) -> None:
    rows, background = (frame.assign(bonus=frame.wage) for frame in (rows, background))
    phi = rows.xai.explain(tax, background=background)
    assert_efficiency(phi, tax(rows))
    assert_dummy(phi, "shoe_size")
    assert_symmetry(phi, "wage", "bonus")


@quick
@given(households)
def leaving_one_out_adds_up(rows: pd.DataFrame) -> None:
    drops = pd.DataFrame({name: tax(rows) - tax(rows.assign(**{name: 0.0})) for name in rows})
    assert_efficiency(sf.from_values(drops, rows, base=0.0), tax(rows))


shapframe_keeps_the_axioms()
print("shapframe keeps efficiency, the dummy axiom and symmetry.")
try:
    leaving_one_out_adds_up()
except AssertionError:
    print("Leaving one feature out at a time does not add up: the naive explainer fails.")

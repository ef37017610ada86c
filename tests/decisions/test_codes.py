"""Reason codes, excluded features and prepared denial reasons, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import shapframe as sf

CODES = {"R12": ["debt_ratio", "utilization"], "R07": ["income", "savings"]}
WORDING = {"R12": "Too much debt", "R07": "Too few means"}
PLAIN = {"reference": "all", "top": 2}


@pytest.fixture(scope="module")
def declined(credit_model):
    rows = sf.make_credit(300, seed=1)
    return rows[credit_model.proba(rows) < 0.6]


@pytest.fixture(scope="module")
def values(declined, credit_model):
    return declined.xai.explain(credit_model).xai.to_frame()


def worst(values, top=2):
    """(sample, feature) of the most negative values, in order."""
    return [(i, name) for i, row in values.iterrows() for name in row[row < 0].nsmallest(top).index]


def summed(values, codes):
    rest = values.drop(columns=[name for names in codes.values() for name in names])
    return rest.assign(**{code: values[names].sum(axis=1) for code, names in codes.items()})


def cited(table):
    return list(zip(table["sample"], table["feature"], strict=True))


def test_a_code_sums_its_features_and_is_cited_once(declined, credit_model, values):
    table = declined.xai.denial_reasons(credit_model, 0.6, codes=CODES, wording=WORDING, **PLAIN)
    expected = summed(values, CODES)
    assert cited(table) == worst(expected)
    assert_allclose(table.contribution, [expected.loc[at] for at in cited(table)])
    assert set(table.query("feature == 'R12'").reason) == {"Too much debt"}
    assert table.stability.between(0, 1).all()
    assert not table.omitted.any()


@pytest.mark.parametrize("exclude", [["late_payments"], ["income"], ["R12", "history"]])
def test_an_excluded_feature_is_never_cited_and_marks_the_notice(
    declined, credit_model, values, exclude
):
    table = declined.xai.denial_reasons(credit_model, 0.6, codes=CODES, exclude=exclude, **PLAIN)
    every = summed(
        values, {c: [n for n in names if n not in exclude] for c, names in CODES.items()}
    )
    assert cited(table.dropna(subset="feature")) == worst(every.drop(columns=exclude))
    principal = {i for i, name in worst(every) if name in exclude}
    assert principal
    assert (table.omitted == table["sample"].isin(principal)).all()
    assert not table.reason.str.contains("|".join(exclude)).any()
    phi = declined.xai.explain(credit_model)
    from_result = phi.xai.reasons(codes=CODES, exclude=exclude, top=2)
    assert_frame_equal(from_result, phi.xai.reasons(groups=CODES, exclude=exclude, top=2))
    assert_frame_equal(from_result, table[from_result.columns].assign(stability=np.nan))


def test_a_notice_with_only_excluded_reasons_says_so():
    frame = pd.DataFrame({"state": [0, 1], "income": [2, 1]})
    phi = frame[:1].xai.explain(lambda d: d.state + d.income, background=frame)
    (line,) = phi.xai.reasons(exclude="state").itertuples()
    assert (line.feature, line.omitted) == (None, True)
    assert "may be cited" in line.reason
    with pytest.raises(ValueError, match="exclude names 'county'"):
        phi.xai.reasons(exclude="county")


def test_reasons_follow_the_polarity_that_a_result_records(declined, credit_model):
    default = declined.xai.explain(credit_model, output=0, higher_is_worse=True).xai.reasons()
    assert cited(default) == cited(declined.xai.explain(credit_model).xai.reasons())


def test_a_reason_that_the_model_never_reads_is_pointed_out(applicants):
    past = applicants[["income", "savings", "debt_ratio"]]
    model = applicants.xai.fit("repaid", features=["income", "debt_ratio"], n_trees=20)
    options = {"background": past[:200], "method": "conditional", "features": list(past)}
    poor = past.nsmallest(3, "income")
    with pytest.warns(sf.ShapframeWarning, match="'savings', which the model never reads"):
        poor.xai.denial_reasons(model, 0.9, reference="all", **options)
    with pytest.warns(sf.ShapframeWarning, match="'savings', which the model never reads"):
        poor.xai.explain(model, **options).xai.reasons()
    assert "savings" not in set(
        poor.xai.explain(model, **options).xai.reasons(exclude="savings").feature
    )


@pytest.mark.parametrize("options", [{}, {"method": "path_dependent", "reference": "all"}])
def test_prepared_reasons_are_the_functions(declined, credit_model, options):
    prepared = sf.DenialReasons(credit_model, 0.6, codes=CODES, **options)
    rows = declined.reset_index(drop=True)
    expected = rows.xai.denial_reasons(credit_model, 0.6, codes=CODES, **options)
    assert_frame_equal(prepared(rows), expected)
    assert_frame_equal(prepared(rows.to_dict("records")), expected, check_index_type=False)
    assert_frame_equal(prepared(rows.iloc[0].to_dict()), expected.query("row == 0"))


@pytest.mark.parametrize(
    ("option", "missing", "expected"),
    [
        ("codes", "No {feature}", ["No income", "R1: income=missing, years=0", "No R1", "Too low"]),
        ("codes", {"R1": "Unknown"}, ["Unknown", "Unknown", "Unknown", "Too low"]),
        (
            "groups",
            "No {feature}",
            ["R1: income=missing, years=9", "R1: income=missing, years=0", "No R1", "Too low"],
        ),
    ],
)
def test_the_wording_of_several_fields_is_not_used_if_one_is_missing(option, missing, expected):
    def model(rows):
        return (rows.income.fillna(8) + rows.years.fillna(0)) / 20

    rows = pd.DataFrame({"income": [np.nan, np.nan, np.nan, 1], "years": [9, 0, np.nan, 1]})
    options = {option: {"R1": ["income", "years"]}, "wording": {"R1": "Too low"}}
    good = pd.DataFrame({"income": [10.0], "years": [10.0]})
    table = sf.denial_reasons(rows, model, 0.9, reference=good, missing=missing, **options)
    assert table.reason.tolist() == expected


def test_a_renamed_group_still_cites_its_level():
    wide = pd.get_dummies(pd.DataFrame({"home": ["rent", "own"]}))
    phi = sf.explain(wide[:1], lambda d: d.home_own * 1, background=wide, groups={"home": [*wide]})
    assert sf.reasons(phi.assign_coords(feature=["Housing"])).reason.item() == "Housing: rent"

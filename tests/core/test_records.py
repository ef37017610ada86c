import json
import pickle

import pandas as pd
import pytest
import xarray as xr

import shapframe as sf
from shapframe.core.records import RecordReader

TABLE = pd.DataFrame(
    {
        "amount": [1.5, None],
        "count": [1, 2],
        "nullable": pd.array([None, 2], dtype="Int32"),
        "flag": [True, False],
        "maybe": pd.array([True, None], dtype="boolean"),
        "home": pd.Categorical(["rent", None], ["rent", "own"]),
        "grade": pd.Categorical([3, 1], ordered=True),
        "job": ["a", None],
        "opened": pd.to_datetime(["2020-01-31 09:30", None]),
        "zoned": pd.to_datetime(["2020-01-31", "2021-06-01"]).tz_localize("Europe/Paris"),
        "wait": pd.to_timedelta(["36h", None]),
        7: [0.5, 1.0],
    }
)
RECORDS = json.loads(TABLE.to_json(orient="records", date_format="iso"))
READ = RecordReader(list(TABLE), TABLE)


def test_json_records_come_back_as_the_frame_that_they_were_made_of():
    read = pickle.loads(pickle.dumps(READ))
    pd.testing.assert_frame_equal(read(RECORDS), TABLE.fillna({"job": float("nan")}))
    pd.testing.assert_frame_equal(read(RECORDS[0] | {"extra": [1]}), TABLE[:1])
    assert read([]).dtypes.equals(TABLE.dtypes)
    assert read(TABLE) is TABLE


def test_a_value_that_the_dtype_cannot_hold_is_kept():
    row = READ(RECORDS[0] | {"home": "boat", "count": 2.5, "nullable": 2**40, "flag": None}).iloc[0]
    assert row[["home", "count", "nullable"]].tolist() == ["boat", 2.5, 2**40]
    assert pd.isna(row["flag"])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("amount", "12"),
        ("amount", float("inf")),
        ("count", 10**400),
        ("flag", "yes"),
        ("home", ["own"]),
        ("grade", "3"),
        ("job", 4),
        ("opened", "31/01/2020"),
        ("opened", "now"),
        ("wait", 3),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_bad_field_is_named_with_its_record(field, value):
    with pytest.raises(ValueError, match=f"Field '{field}' of record 1 must be"):
        READ([RECORDS[0], RECORDS[0] | {field: value}])


def test_an_absent_field_is_named_with_its_record():
    with pytest.raises(ValueError, match="Record 0 lacks the field 'count'"):
        READ({"amount": 1})


@pytest.mark.parametrize("method", ["interventional", "path_dependent"])
def test_records_are_explained_as_their_frame_is(method):
    df = sf.make_credit(300, seed=0)
    model = df.xai.fit("repaid", n_trees=5)
    setup = sf.Explainer(model, method=method).setup(df)
    frame = setup.schema.frame(df[:3].to_dict("records"))
    xr.testing.assert_equal(
        setup.explain(frame, False).reset_coords(drop=True),
        setup.explain(df[:3], False).reset_coords(drop=True),
    )

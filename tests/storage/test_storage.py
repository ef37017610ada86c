"""Results come back from netCDF and Zarr as they went in."""

import io
import json
import shutil
import sys
import tracemalloc
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from awkward import INDEXES, LABELS, NAMES, typed_frame
from hypothesis import given, settings
from hypothesis import strategies as st

import shapframe as sf
from shapframe.core.files import labels
from shapframe.core.files.formats import RESULT

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(params=[".nc", ".zarr"])
def path(request, tmp_path):
    return tmp_path / f"phi{request.param}"


@pytest.fixture(scope="module")
def phi(applicants, credit_model):
    return applicants.head(6).xai.explain(credit_model, method=["interventional", "path_dependent"])


def types(values):
    return [type(value) for value in np.asarray(values, dtype=object).ravel()]


def beyond_xarray(label):
    """Whether xarray finds the label unequal to its own copy."""
    return label is pd.NA or (isinstance(label, tuple) and any(part != part for part in label))


def assert_same(back, phi):
    """Stricter than `assert_identical`, which takes 1 for True and ignores dtypes."""
    gaps = [
        name for name, coord in phi.coords.items() if any(map(beyond_xarray, coord.values.flat))
    ]
    gaps += phi.indexes["sample"].names if "sample" in gaps and "sample" in phi.dims else []
    xr.testing.assert_identical(*(result.drop_vars(gaps) for result in (back, phi)))
    assert list(back.coords) == list(phi.coords)
    for name, coordinate in phi.coords.variables.items():
        assert repr(back[name].values.tolist()) == repr(coordinate.values.tolist()), name
        assert back[name].attrs == coordinate.attrs, name
        assert back[name].dtype == coordinate.dtype, name
        assert types(back[name].values) == types(coordinate.values), name
    assert list(back.indexes) == list(phi.indexes)
    for name, index in phi.indexes.items():
        exact = "equiv" if index.nlevels > 1 else True  # Unused labels leave a level's range.
        pd.testing.assert_index_equal(back.indexes[name], index, exact=exact)


def assert_round_trip(phi, path):
    phi.xai.save(path)
    back = sf.load(path)
    assert_same(back, phi)
    pd.testing.assert_frame_equal(back.xai.feature_values(), phi.xai.feature_values())
    long = (
        "partner" in phi.dims or "reference" in phi.dims or phi.size > phi.xai.feature_values().size
    )
    pd.testing.assert_frame_equal(
        back.xai.to_frame(long=long), phi.xai.to_frame(long=long), check_exact=True
    )
    return back


def imported(frame):
    return sf.from_values(np.random.default_rng(0).normal(size=frame.shape), frame, base=0.5)


def product(frame):
    return frame["income"] * frame["debt_ratio"] * np.sin(frame[sf.FORM[-1]])


def sampled(rows, _):
    background = rows[sf.FORM] * 1.1
    return rows.xai.explain(
        product, background=background, algorithm="permutation", tol=0, budget=300
    )


KINDS = {
    "methods": lambda df, m: df.xai.explain(m, method=["interventional", "path_dependent"]),
    "sampled": sampled,
    "delta": lambda df, m: df.xai.explain(m).xai.delta_probability(),
    "interactions": lambda df, m: df.xai.interactions(m, method="path_dependent"),
    "contrast": lambda df, m: df.xai.contrast(m, background=df[:4].set_axis(INDEXES["multi"])),
    "collapsed": lambda df, m: df.xai.explain(m).xai.collapse({"a/b": sf.FORM[:2]}),
    "grouped": lambda df, m: df.xai.explain(m, groups={7: sf.FORM[1:4]}),
    "empty": lambda df, m: df[:0].xai.explain(m),
    "empty_with_labels": lambda df, m: imported(typed_frame(4))[:0],
    "every_dtype": lambda df, m: imported(typed_frame(30)),
    "joined": lambda df, m: xr.concat([df[:2].xai.explain(m), df[3:].xai.explain(m)], "sample"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_result(kind, applicants, credit_model, path):
    assert_round_trip(KINDS[kind](applicants.head(6), credit_model), path)


@pytest.mark.parametrize(
    "outputs", [[3, 1], ["a", "b"], [False, True], [("a", 1), ("b", 2)], [1, "1"]], ids=str
)
def test_outputs_keep_their_labels(outputs, path):
    values = np.random.default_rng(0).normal(size=(3, 2, 2))
    phi = sf.from_values(values, ["x", "y"], base=[0, 1], outputs=outputs)
    assert_round_trip(phi, path)
    assert_round_trip(phi.isel(output=1), path)


@pytest.mark.parametrize("index", INDEXES)
def test_every_index_and_one_row_of_it(index, path):
    phi = imported(pd.DataFrame({"x": range(4)}, INDEXES[index]))
    phi = phi.drop_vars([name for name in phi.coords if name not in [*phi.indexes, "value"]])
    back = assert_round_trip(phi, path)
    pd.testing.assert_index_equal(back.xai.to_frame().index, INDEXES[index], exact=True)
    with xr.open_dataset(path, **({"consolidated": False} if path.is_dir() else {})) as plain:
        np.testing.assert_array_equal(plain.load()["phi"], phi)
    row = phi.isel(sample=1)
    row.xai.save(path.with_suffix(".nc"))
    assert_same(sf.load(path.with_suffix(".nc")), row)


@pytest.mark.parametrize(
    "chosen",
    [{"sample": 2}, {"feature": 1}, {"sample": 0, "feature": 0, "method": 0}, {"feature": [5, 5]}],
    ids=str,
)
def test_selections(chosen, path):
    frame = typed_frame(5)[["float", "text", "grade", "mixed", "zoned", "small"]]
    phi = imported(frame).isel(chosen)
    phi.xai.save(path)
    assert_same(sf.load(path), phi)


def test_a_selection_takes_no_other_labels_along(path):
    index = pd.MultiIndex.from_arrays([["kept", "private"], [1, 2]], names=["who", "n"])
    back = assert_round_trip(imported(pd.DataFrame({"x": [1, 2]}, index))[:1], path)
    assert back.indexes["sample"].levels[0].tolist() == ["kept"]


def test_awkward_feature_names(path):
    frame = pd.DataFrame({i: [f"u{i}", None, "v"] for i in range(len(NAMES))})
    assert_round_trip(imported(frame.set_axis(pd.Index(NAMES, tupleize_cols=False), axis=1)), path)


def test_what_the_user_added_is_kept(phi, path):
    phi = phi.assign_coords({"fold/1": ("sample", list("aabbcc"))}).rename("mine")
    assert_round_trip(phi.assign_attrs(run={"id": (1, None)}, weights=np.arange(2.0)), path)


def test_labels_keep_their_types():
    given = np.fromiter(LABELS, dtype=object)
    back = labels.from_texts(labels.to_texts(given))
    assert list(map(repr, back)) == list(map(repr, given))
    assert types(back) == types(given)


@st.composite
def results(draw):
    rows = draw(st.lists(st.integers(0, 3), max_size=5))
    label = st.sampled_from(LABELS[:-1]) | st.text(max_size=3) | st.integers()
    label_lists = st.lists(label, min_size=len(rows), max_size=len(rows))
    columns = st.one_of(
        label_lists.map(lambda values: pd.Series([*values, "text"], dtype=object)[:-1]),
        st.sampled_from([values for _, values in typed_frame(5)[: len(rows)].items()]),
    )
    name = st.sampled_from(NAMES) | st.text(max_size=4)
    names = draw(st.lists(name, min_size=1, max_size=3, unique=True))
    frame = pd.concat([draw(columns) for _ in names], axis=1)
    frame.columns = pd.Index(names, tupleize_cols=False)
    frame.index = INDEXES[draw(st.sampled_from(list(INDEXES)))][rows]
    size = st.lists(st.floats(-1e300, 1e300), min_size=frame.size, max_size=frame.size)
    return sf.from_values(np.reshape(draw(size), frame.shape), frame, base=draw(st.floats(-9, 9)))


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@settings(max_examples=12)
@given(phi=results())
def test_any_result_round_trips(suffix, tmp_path_factory, phi):
    path = tmp_path_factory.mktemp("any") / f"phi{suffix}"
    phi.xai.save(path)
    back = sf.load(path)
    assert_same(back, phi)
    pd.testing.assert_frame_equal(back.xai.to_frame(), phi.xai.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(back.xai.feature_values(), phi.xai.feature_values())


def test_provenance_is_kept(phi, credit_model, path):
    back = assert_round_trip(phi, path)
    assert back.attrs == {
        "version": sf.__version__,
        "model": "BoostedTrees",
        "n_features": 9,
        "target": "repaid",
    }
    assert back["background_size"].values.tolist() == [len(credit_model.background), 0]
    assert len(back["background_fingerprint"].values[0]) == 16


def test_plain_xarray_reads_labels_and_times(path):
    frame = typed_frame(30)[["float", "text", "time"]]
    imported(frame).xai.save(path)
    with xr.open_dataset(path, **({"consolidated": False} if path.is_dir() else {})) as dataset:
        plain = dataset["phi"].load()
    assert plain.dims == ("sample", "feature", "method")
    np.testing.assert_array_equal(plain.sel(feature="float")["value"], frame["float"])
    np.testing.assert_array_equal(plain["label_time"], frame["time"])
    np.testing.assert_array_equal(plain["label_text"] == "租", frame["text"] == "租")


def test_an_exact_stderr_takes_no_room(path):
    values = np.random.default_rng(0).normal(size=(2000, 10, 50))
    phi = sf.from_values(values, base=0.0)
    phi[:1].xai.save(path)
    tracemalloc.start()
    phi.xai.save(path)
    back = sf.load(path)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    on_disk = sum(file.stat().st_size for file in path.parent.rglob("*") if file.is_file())
    assert max(held, on_disk) < 1.5 * values.nbytes
    assert back["stderr"].shape == phi.shape
    assert not any(back["stderr"].values.strides)


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@pytest.mark.parametrize("version", range(1, RESULT.version + 1))
def test_files_of_each_version_still_load(version, suffix, tmp_path):
    stored = DATA / f"result-{version}{suffix}"
    if suffix == ".zarr":
        shutil.unpack_archive(f"{stored}.zip", stored := tmp_path / stored.name)
    phi = sf.load(stored)
    index = pd.MultiIndex.from_arrays([["north", "south"], [7, 8]], names=["region", "id"])
    pd.testing.assert_index_equal(phi.xai.to_frame().index, index)
    assert phi.xai.to_frame().to_dict("list") == {"income": [0.5, -1.0], "住/房": [0.25, 2.0]}
    assert phi.xai.feature_values()["住/房"].fillna("none").tolist() == ["rent", "none"]
    assert phi["prediction"].values.ravel().tolist() == [1.75, 2.0]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_result(phi, path, failure, monkeypatch):
    phi.xai.save(path)
    writer = "to_zarr" if path.is_dir() else "to_netcdf"
    write = getattr(xr.Dataset, writer)

    def write_half(dataset, target, *, encoding=None, **options):
        write(dataset[["base"]], target, **options)
        raise failure

    monkeypatch.setattr(xr.Dataset, writer, write_half)
    with pytest.raises(failure):
        phi[:2].xai.save(path)
    assert_same(sf.load(path), phi)
    assert list(path.parent.iterdir()) == [path]


def test_an_interrupted_swap_puts_the_old_store_back(phi, tmp_path, monkeypatch):
    phi.xai.save(path := tmp_path / "phi.zarr")
    rename = Path.rename

    def interrupted(source, target):
        if source.parent.suffix == ".partial":
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        phi[:2].xai.save(path)
    assert_same(sf.load(path), phi)
    assert list(tmp_path.iterdir()) == [path]


def test_a_save_follows_a_link_and_keeps_permissions(phi, path):
    phi.xai.save(path)
    path.chmod(0o700)
    (link := path.with_stem("link")).symlink_to(path)
    phi[:2].xai.save(link)
    assert link.is_symlink()
    assert (len(sf.load(path)), path.stat().st_mode & 0o777) == (2, 0o700)
    assert set(path.parent.iterdir()) == {path, link}


def test_a_save_deletes_no_other_directory(phi, path):
    path.mkdir()
    (path / "thesis.txt").write_text("mine")
    with pytest.raises(OSError, match="is a directory|not a saved result"):
        phi.xai.save(path)
    assert (path / "thesis.txt").read_text() == "mine"


def test_a_save_deletes_no_foreign_store_and_no_added_file(phi, tmp_path):
    zarr.open_group(tmp_path / "theirs.zarr").create_array("x", data=np.arange(3))
    with pytest.raises(FileExistsError, match="not a saved result"):
        phi.xai.save(tmp_path / "theirs.zarr")
    phi.xai.save(saved := tmp_path / "ours.zarr")
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="notes.txt"):
        phi.xai.save(saved)


def test_what_cannot_be_saved_is_named(phi, path):
    with pytest.raises(TypeError, match="a range has no form in a file"):
        phi.assign_attrs(rows=range(3)).xai.save(path)
    with pytest.raises(ValueError, match="Use '.nc' for netCDF or '.zarr'"):
        phi.xai.save(path.with_suffix(".pkl"))
    with pytest.raises(FileNotFoundError, match="no folder"):
        phi.xai.save(path / path.name)
    with pytest.raises(TypeError, match="not DataFrame"):
        sf.save(pd.DataFrame(), path)
    with pytest.raises(FileNotFoundError, match=path.name):
        sf.load(path)
    assert list(path.parent.iterdir()) == []


def test_foreign_files_are_refused(path):
    dataset = xr.Dataset({"phi": ("x", [1.0])})
    if path.suffix == ".nc":
        dataset.to_netcdf(path, engine="h5netcdf")
    else:
        dataset.to_zarr(path, consolidated=False)
    (text := path.with_stem("text")).write_text("a,b\n1,2\n")
    for unrelated_file in (path, text):
        with pytest.raises(sf.FileFormatError, match="not a shapframe result"):
            sf.load(unrelated_file)


def test_a_newer_file_is_refused(phi, path):
    phi.xai.save(path)
    if path.is_dir():
        zarr.open_group(path).attrs["format_version"] = RESULT.version + 1
    else:
        with h5netcdf.File(path, "a") as file:
            file.attrs["format_version"] = RESULT.version + 1
    with pytest.raises(sf.FileFormatError, match="Upgrade shapframe"):
        sf.load(path)


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_truncated_file_is_refused(phi, path, share):
    phi.xai.save(path)
    file = path / "phi/c/0/0/0" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(sf.FileFormatError, match="truncated"):
        sf.load(path)


def test_a_changed_value_is_noticed(phi, tmp_path):
    phi.xai.save(path := tmp_path / "phi.nc")
    path.write_bytes(path.read_bytes().replace(phi.values[0, 0, 0].tobytes(), bytes(8)))
    with pytest.raises(sf.FileFormatError, match="damaged"):
        sf.load(path)


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("base/c/0/0", "'base' lacks 1 of its 1 chunks"),
        ("base/zarr.json", "lacks the array 'base'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Object at")
def test_a_store_with_a_missing_file_is_refused(phi, tmp_path, lost, message):
    phi.xai.save(path := tmp_path / "phi.zarr")
    assert json.loads((path / "zarr.json").read_text())["attributes"]["format"] == RESULT.name
    (path / lost).unlink()
    for lazy in (False, True):
        with pytest.raises(sf.FileFormatError, match=message):
            sf.load(path, lazy=lazy)


def test_a_path_of_the_wrong_type_says_what_it_takes(phi):
    for attempt in (phi.xai.save, sf.load, sf.load_explainer):
        with pytest.raises(TypeError, match="must be text or a pathlib.Path, not BytesIO"):
            attempt(io.BytesIO())


def test_a_missing_extra_names_its_install_command(phi, path, monkeypatch):
    for module in ("zarr", "h5netcdf"):
        monkeypatch.setitem(sys.modules, module, None)
    for attempt in (phi.xai.save, sf.load):
        with pytest.raises(ImportError, match=r"pip install .*\[io\]"):
            attempt(path)

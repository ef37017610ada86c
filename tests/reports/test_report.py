"""The report, read as a browser would read it."""

import base64
import re
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import shapframe as sf
from shapframe.reports.picker import positions

BRIEF = {"n_effects": 1, "n_rows": 1}
FEATURES = ["income", "debt_ratio", "late_payments"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source = path.read_text("utf-8")
        self.tags, self.attributes, self.rows, self.pieces = [], [], [], []
        self.feed(self.source)
        self.text = " ".join(" ".join(self.pieces).split())
        self.pictures = [value for name, value in self.attributes if name == "alt"]

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self.pieces.append(data)
        if data.strip() and self.tags[-1] in ("td", "th"):
            self.rows[-1].append(data)

    def row(self, *start):
        return next(row[len(start) :] for row in self.rows if row[: len(start)] == list(start))


@pytest.fixture
def written(tmp_path):
    return lambda phi, **options: Page(sf.report(phi, tmp_path / "r.html", **BRIEF | options))


@pytest.fixture(scope="module")
def model(applicants):
    return applicants.xai.fit("repaid", features=FEATURES, n_trees=20, keep_background=200)


@pytest.fixture(scope="module")
def phi(applicants, model):
    return applicants[:300].xai.explain(model)


@pytest.fixture(scope="module")
def two_methods(applicants, model):
    return applicants[:300].xai.explain(model, method=["interventional", "path_dependent"])


@pytest.fixture(scope="module")
def page(two_methods, tmp_path_factory):
    return Page(two_methods.xai.report(str(tmp_path_factory.mktemp("report") / "credit.html")))


def test_it_says_how_the_values_were_made_and_that_they_add_up(page):
    assert "300 rows · 3 features · repaid = 1" in page.text
    assert page.row("path_dependent", "tree")[:3] == ["raw", "log-odds", "logistic"]
    assert "largest gap" in page.row("interventional", "passed")[0]


def test_it_records_the_model_data_seed_versions_and_date(applicants, model, written, phi):
    page = written(phi, n_effects=0, n_rows=0)
    assert page.row("Model") == ["BoostedTrees"]
    assert page.row("Background") == [f"200 rows, fingerprint {phi.background_fingerprint.item()}"]
    assert page.row("Seed") == ["0"]
    assert f"pandas {pd.__version__}" in page.row("Versions")[0]
    assert re.match(r"\d{4}-\d\d-\d\d", page.row("Written")[0])
    shuffled, other = (
        written(rows, n_effects=0, n_rows=0).row("Rows explained")
        for rows in (phi[::-1], applicants[1:301].xai.explain(model))
    )
    assert shuffled == page.row("Rows explained") != other


def test_the_target_is_named_in_place_of_true(applicants, written):
    rows = applicants[FEATURES].assign(repaid=applicants.repaid == 1)[:100]
    phi = rows.xai.explain(rows.xai.fit("repaid", n_trees=3))
    assert "3 features · repaid " in written(phi, target="repaid", n_effects=0, n_rows=0).text
    assert "output True" not in written(phi, n_effects=0, n_rows=0).text


def test_effects_are_probabilities(applicants, two_methods, page):
    delta = two_methods.xai.delta_probability().xai.to_frame(method="interventional")
    effects = delta.late_payments[applicants.late_payments[:300] == 0]
    _, *rows = page.rows[page.rows.index(["late_payments", "Rows", "Mean", "Standard deviation"]) :]
    level, count, mean, _ = rows[0]
    assert (level, int(count)) == ("0", len(effects))
    assert float(mean.removesuffix("%")) == pytest.approx(100 * effects.mean(), abs=0.05)


def test_methods_are_compared(two_methods, page):
    agreement = (np.sign(two_methods[..., 0].values) == np.sign(two_methods[..., 1].values)).mean()
    assert page.row("interventional and path_dependent")[1] == f"{agreement:.1%}"


def test_the_lowest_and_highest_rows_are_explained(applicants, model, page):
    scores = np.asarray(model.logit(applicants[:300]))
    for end, expected in (("lowest", scores.min()), ("highest", scores.max())):
        label = re.search(rf"Row (\d+): the {end}", page.text)[1]
        assert scores[int(label)] == pytest.approx(expected)
    assert len(page.pictures) == 2 + 3 + 3


def test_nothing_is_fetched_and_every_picture_is_a_png(page):
    addresses = [value for name, value in page.attributes if name in ("src", "href")]
    assert all(address.startswith("data:") for address in addresses)
    assert not re.search(r"https?://|url\(|@import|<script", page.source)
    pictures = [base64.b64decode(url.partition(",")[2]) for url in addresses if "image" in url[:20]]
    assert [png[1:4] for png in pictures] == [b"PNG"] * len(page.pictures)


def test_names_stay_text_and_no_figure_stays_open(written):
    name = '"><script>$a$ & {{ 1 + 1 }}'
    frame = pd.DataFrame({name: [name, "b"]}, index=[name, "b"])
    method = {name: sf.Method("interventional")}
    phi = frame.xai.explain(lambda X: X[name] == "b", background=frame, method=method)
    figures = plt.get_fignums()
    page = written(phi, title=name)
    assert plt.get_fignums() == figures
    assert "script" not in page.tags
    assert name in page.pictures
    assert f"Row {name}" in page.text
    assert page.row(name, name) == ["−0.500"]


def test_size_does_not_grow_with_rows(written):
    def size(n):
        values = pd.DataFrame(np.random.default_rng(0).uniform(size=(n, 2)))
        return len(written(sf.from_values(values, values, base=0)).source)

    assert size(100_000) < 1.1 * size(2_500)


def test_chosen_rows_are_drawn_in_their_order_and_no_others_are_held(written, phi):
    labelled = phi.assign_coords(sample=[f"loan{i:03}" for i in range(300)])
    page = written(labelled, rows=["loan250", "loan007", "loan250"], n_effects=0)
    assert [caption[:11] for caption in page.pictures[2:]] == ["Row loan250", "Row loan007"]
    assert set(re.findall(r'[ "]loan(\d+)', page.source)) == {"250", "007"}
    assert len(written(labelled, rows="all", n_effects=0).pictures) == 2 + 1


FRAME = pd.DataFrame({"x": [1, 2, 3, 4]}, [*"abca"])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("b", [1]),
        ("a", [0, 3]),
        ("all", [0, 1, 2, 3]),
        ([], []),
        ({"c"}, [2]),
        (FRAME.x > 2, [2, 3]),
        (FRAME[1:3], [1, 2]),
        (FRAME.x.to_xarray() < 2, [0]),
    ],
)
def test_rows_are_chosen_as_loc_chooses_them(rows, expected):
    assert positions(FRAME.index, rows).tolist() == expected


def test_unknown_rows_and_too_many_are_refused(phi, tmp_path):
    for rows in ([1, 300], "every", [True, False], True):
        with pytest.raises(KeyError, match="rows= must be labels"):
            phi.xai.report(tmp_path / "r.html", rows=rows)
    with pytest.raises(ValueError, match="5,001 rows, and a report holds at most 5,000"):
        sf.from_values(np.ones((5001, 2)), base=0).xai.report(tmp_path / "r.html", rows="all")
    assert not list(tmp_path.iterdir())


def test_probability_effects_get_tables_for_rows(written, phi):
    page = written(phi.xai.delta_probability())
    assert page.row("interventional", "does not apply")
    assert page.row("Feature", "Value") == ["Change in probability"]
    assert not any(caption.startswith("Row") for caption in page.pictures)


def test_a_failed_check_is_reported(written, phi):
    assert "left out" in written(phi[:, :2]).row("interventional", "failed")[0]


def test_no_rows_and_one_row(written, phi):
    empty = written(phi[:0])
    assert "0 rows" in empty.text
    assert not empty.pictures
    assert written(phi.sel(sample=7), n_rows=3).pictures[-1] == "Row 7"


def test_sampling_error_is_stated(written, applicants):
    rows = applicants[sf.LEGIT]
    with pytest.warns(sf.ShapframeWarning, match="budget"):
        phi = rows[:4].xai.explain(sf.true_logit, background=rows, tol=1e-6, budget=400)
    error = written(phi).row("interventional", "permutation")[-1]
    assert float(re.search(r"±(\S+)", error)[1]) == pytest.approx(
        1.96 * phi.stderr.values.max(), rel=0.01
    )
    assert "ran out for 4 rows" in error


def test_each_class_has_its_sections(written, applicants):
    rows = applicants[FEATURES].assign(grade=pd.qcut(applicants.p_true, 3, list("CBA")))
    phi = rows[:50].xai.explain(rows.xai.fit("grade", n_trees=5, keep_background=50))
    page = written(phi, n_rows=0, n_effects=0, output=["A", "C"])
    assert re.findall(r"Importance for grade = (\w)", page.text) == ["A", "C"]
    single = written(phi, output="B", n_rows=0)
    assert "3 features · grade = B" in single.text
    assert single.rows[-1][2].endswith("%")


def test_values_from_elsewhere_need_no_link_or_feature_values(written):
    page = written(sf.from_values(np.array([[1.0, -2.0], [0.5, 0.25]]), base=0))
    assert page.row("imported", "imported")[2] == "unknown"
    assert page.row("imported", "not checked")
    assert not re.search("Effects|Method comparison", page.text)
    assert page.row("1", "–") == ["−2.00"]


def test_interactions_add_their_matrix(written, applicants, model):
    page = written(applicants[:20].xai.interactions(model), n_rows=0)
    assert "Interactions" in page.pictures
    assert page.row("interventional", "passed")


def test_contrasts_are_averaged_over_references(written, applicants, model):
    contrasts = applicants[:5].xai.contrast(model, background=applicants[:10])
    assert written(contrasts, n_effects=0).row("interventional", "passed")


def test_bad_input_writes_nothing(phi, tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        phi.xai.report(tmp_path / "absent" / "r.html")
    with pytest.raises(ValueError, match="Unknown method"):
        phi.xai.report(tmp_path / "r.html", method="other")
    with pytest.raises(ValueError, match="n_rows"):
        phi.xai.report(tmp_path / "r.html", n_rows=-1)
    assert not list(tmp_path.iterdir())


def test_import_loads_neither_matplotlib_nor_jinja():
    code = "import sys, shapframe; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

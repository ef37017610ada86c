"""The report's picker, driven in Chromium from a file."""

import numpy as np
import pandas as pd
import pytest

import shapframe as sf

BRIEF = {"n_effects": 0, "n_rows": 0}


@pytest.fixture
def opened(page, tmp_path):
    def open_report(phi, rows="all", **options):
        path = sf.report(phi, tmp_path / "report.html", rows=rows, **BRIEF | options)
        page.goto(path.as_uri())
        return path

    return open_report


def lines(page):
    """Each line's name and amount."""
    cells = "rows => rows.map(row => [row.cells[0].textContent, row.cells[2].textContent])"
    return dict(page.locator("#waterfall tbody tr").evaluate_all(cells))


def number(text):
    return float(text.split()[0].replace("−", "-"))


def test_any_of_5000_rows_is_found_by_keyboard_and_offline(page, opened):
    rng, requests = np.random.default_rng(0), []
    values = pd.DataFrame(rng.normal(size=(5000, 12)), range(5000, 0, -1), [*"abcdefghijkl"])
    page.on("request", lambda request: requests.append(request.url))
    path = opened(sf.from_values(values, (10 * values).round(), base=2.0))
    assert path.stat().st_size < 3e6
    assert page.get_by_role("status").text_content() == "5,000 rows"
    page.keyboard.press("Tab")
    page.keyboard.type("432")
    assert page.locator("#caption").text_content() == "Row 432"
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    page.reload()
    assert page.locator("#caption").text_content() == "Row 4432"
    row, shown = values.loc[4432], lines(page)
    order = row.abs().sort_values(ascending=False).index
    assert list(shown)[1:-1] == [f"{name} = {round(10 * row[name], 0):.4g}" for name in order]
    expected = [2, *row[order], 2 + row.sum()]
    assert list(map(number, shown.values())) == pytest.approx(expected, abs=0.0051)
    widths = page.locator("tr:not(.total) .bar").evaluate_all(
        "bars => bars.map(b => b.offsetWidth)"
    )
    assert widths == pytest.approx((row[order].abs() * widths[0] / row.abs().max()).values, abs=2)
    page.get_by_label("Search").fill("nobody")
    assert (page.get_by_role("status").text_content(), lines(page)) == ("0 of 5,000 rows", {})
    assert {url.partition("#")[0] for url in requests if url[:5] != "data:"} == {path.as_uri()}


def test_text_stays_text_and_fits_a_phone(page, opened):
    name = '</script><!--<img src=x onerror="document.title=1">{{ 1 }}' + "w" * 60
    frame = pd.DataFrame({name: [name, "b"]}, index=[name, name])
    page.set_viewport_size({"width": 375, "height": 700})
    opened(frame.xai.explain(lambda X: X[name] == "b", background=frame))
    assert page.locator("#row option").all_text_contents() == [name, name]
    assert lines(page)[f"{name} = {name}"] == "−0.500"
    page.locator("#row").select_option(index=1)
    assert lines(page)[f"{name} = b"] == "+0.500"
    assert page.locator("#picker img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_each_class_has_its_waterfall_and_effects_have_no_totals(page, opened):
    df = sf.make_credit(300, seed=0)
    rows = df[["income", "debt_ratio"]].assign(grade=pd.qcut(df.p_true, 3, [*"CBA"]))
    model = rows.xai.fit("grade", n_trees=5)
    phi = rows[:20].xai.explain(model)
    opened(phi, rows=[7, 3])
    assert page.locator("#row option").all_text_contents() == ["7", "3"]
    for label, probability in rows.xai.predict(model).loc[7].items():
        page.get_by_label("Output").select_option(label=f"grade = {label}")
        assert lines(page)["Prediction"].endswith(f"({probability:.1%})")
    opened(phi.xai.delta_probability(), output="A")
    assert len(lines(page)) == 2
    assert not page.get_by_label("Output").is_visible()
    assert "do not add up" in page.locator("#waterfall").text_content()

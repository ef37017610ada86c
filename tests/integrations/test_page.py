"""The what-if page in Chromium, mounted under a prefix in a real server on loopback."""

import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import uvicorn
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

import shapframe as sf
from shapframe.service.server import listen

MARKUP = '<img src=x onerror="document.title=1">'
FEATURES = ["income", "debt_ratio", "late_payments", f"home {MARKUP}"]

expect.set_options(timeout=60_000)  # The first plan may wait for the compiler.


@contextmanager
def serving(application):
    """The page's URL."""
    site = Starlette(routes=[Mount("/some/prefix", application)])
    server = uvicorn.Server(uvicorn.Config(site, log_level="warning"))
    with listen("127.0.0.1", 0, has_token=False) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/some/prefix/"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def rows():
    rows = sf.make_credit(30_000, seed=0).round(2)
    rows[FEATURES[3]] = np.where(rows["history"] > rows["history"].median(), "own", MARKUP)
    names = pd.Index([f"A#{i} & é" for i in range(len(rows))], name="Loan")
    return rows[[*FEATURES, "repaid"]].set_axis(names)


@pytest.fixture(scope="module")
def model(rows):
    return sf.fit(rows[:3000], "repaid", n_trees=40)


@pytest.fixture(scope="module")
def reasons(model):
    return sf.DenialReasons(model, 0.6, reference="all", resamples=0)


@pytest.fixture(scope="module")
def url(reasons, rows):
    with serving(sf.app(reasons, rows)) as url:
        yield url


@pytest.fixture(scope="module")
def declined(rows, model):
    """One row, as a frame."""
    renting = rows[rows[FEATURES[3]] == MARKUP].dropna()
    return renting.loc[[sf.predict(renting, model, scale="probability").sub(0.4).abs().idxmin()]]


def score(row, model):
    return f"{sf.predict(row, model, scale='probability').item():.1%}"


def open_row(page, url, row):
    page.goto(url)
    page.get_by_role("searchbox").fill(row.index[0])
    page.get_by_role("link", name=row.index[0], exact=True).click()
    expect(page.locator("#name")).to_have_text(f"Loan {row.index[0]}")


def test_rows_are_sorted_paged_and_searched(page, url, rows):
    page.goto(url)
    names = page.locator("#rows tbody th")
    expect(page.locator("#count")).to_have_text("1–25 of 30,000")
    ranked = rows["income"].sort_values(ascending=False, kind="stable").index.tolist()
    page.get_by_role("button", name="income").dblclick()
    expect(names).to_have_text(ranked[:25])
    page.get_by_role("button", name="Next").click()
    expect(names).to_have_text(ranked[25:50])
    page.get_by_role("searchbox").fill("a#29999")
    expect(names).to_have_text([rows.index[-1]])
    page.get_by_role("searchbox").fill("nobody")
    expect(page.locator("#count")).to_have_text("No row matches.")
    page.get_by_role("searchbox").fill(rows.index[777])
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_text(f"Loan {rows.index[777]}")


def test_a_row_shows_the_librarys_answers_and_the_url_keeps_it(page, url, declined, model, reasons):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    open_row(page, url, declined)
    page.reload()
    expect(page.locator("#score")).to_have_text(score(declined, model))
    expect(page.locator("#reasons bdi")).to_have_text(reasons(declined)["reason"].tolist())
    phi = sf.to_frame(sf.explain(declined, model)).iloc[0]
    expect(page.locator("#waterfall tbody th")).to_contain_text(list(phi.abs().nlargest(4).index))
    amounts = page.locator("#waterfall tr:is(.up, .down) td:last-child").all_inner_texts()
    shown = [float(text.replace("−", "-")) for text in amounts]
    assert shown == pytest.approx(sorted(phi, key=abs, reverse=True), abs=0.005)
    page.get_by_label("This row's score, by").select_option(FEATURES[3])
    expect(page.locator("#curve th")).to_have_text([MARKUP, "own"])
    assert (page.locator("img").count(), page.title()) == (0, "What if?")
    assert all(address.startswith(url) and "?" not in address for address in requested)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_be_visible()


def test_edits_move_the_score_and_can_be_undone(page, url, declined, model):
    open_row(page, url, declined)
    page.get_by_role("textbox", name="income").fill("")
    page.locator("#fields select").select_option("own")
    edited = declined.assign(**{"income": np.nan, FEATURES[3]: "own"})
    expect(page.locator("#score")).to_have_text(score(edited, model))
    expect(page.locator("#before")).to_contain_text(score(declined, model))
    page.get_by_role("button", name="Undo edits").click()
    expect(page.locator("#score")).to_have_text(score(declined, model))
    expect(page.get_by_role("textbox", name="income")).to_have_value(
        f"{declined['income'].item():g}"
    )


def test_a_bad_value_is_marked_at_its_field(page, url, declined):
    open_row(page, url, declined)
    income = page.get_by_role("textbox", name="income")
    income.fill("1,200")
    expect(income).to_have_accessible_description("Field 'income' must be a number, not '1,200'.")
    expect(page.locator("#score")).to_have_text("–")


def test_the_way_to_approval_follows_the_rules_and_is_approved(page, url, declined, model, rows):
    open_row(page, url, declined)
    page.get_by_text("Choose what may change").click()
    for select, rule in zip(
        page.locator("#rules select").all(), ["fixed", "down", "fixed", "fixed"], strict=True
    ):
        select.select_option(rule)
    past = rows.iloc[np.linspace(0, len(rows) - 1, 10_000).round().astype(int)]
    plan = sf.recourse(declined, model, 0.6, {"debt_ratio": "down"}, background=past).iloc[0]
    expect(page.locator("#plan li")).to_have_text(
        [f"debt_ratio from {plan.value:g} to {plan.proposed:g}"]
    )
    page.get_by_role("button", name="Try these values").click()
    expect(page.locator("#decision")).to_have_text("approved")
    expect(page.locator("#score")).to_have_text(f"{plan.probability:.1%}")


def test_the_keyboard_alone_opens_edits_and_leaves_a_row(page, url, declined, model):
    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(20):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("Tab does not reach it.")

    page.goto(url)
    tab_to(page.get_by_role("searchbox"))
    page.keyboard.type(declined.index[0])
    expect(page.locator("#rows[aria-busy=false] tbody th").first).to_have_text(declined.index[0])
    tab_to(link := page.get_by_role("link", name=declined.index[0]))
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_be_focused()
    tab_to(page.get_by_role("textbox", name="late_payments"))
    page.keyboard.press("ArrowUp")
    later = declined.assign(late_payments=declined["late_payments"] + 1)
    expect(page.locator("#score")).to_have_text(score(later, model))
    expect(page.locator("#curve .own")).to_contain_text(score(later, model))
    page.go_back()
    expect(link).to_be_focused()


def test_a_phone_needs_no_sideways_scrolling_and_keeps_the_score_in_view(page, url, declined):
    page.set_viewport_size({"width": 375, "height": 667})
    width = "document.documentElement.scrollWidth"
    page.goto(url)
    expect(page.locator("#rows tbody tr")).to_have_count(25)
    assert page.evaluate(width) == 375
    open_row(page, url, declined)
    expect(page.locator("#plan li").first).to_be_visible()
    page.locator("#curve svg").scroll_into_view_if_needed()
    expect(page.locator("#score")).to_be_in_viewport()
    assert page.evaluate(width) == 375


def test_classes_without_rows_behind_a_token(page, rows):
    graded = rows[:2000].assign(grade=pd.qcut(rows["income"][:2000], 3, labels=["a", "b", "c"]))
    model = sf.fit(graded.dropna(), "grade", features=["income"], n_trees=5)
    with serving(sf.app(sf.Explainer(model), token="s3cret")) as url:
        page.goto(url.replace("//", "//anyone:s3cret@"))
        expect(page.locator("#name")).to_have_text("A typical record")
        page.get_by_role("textbox", name="income").fill("500")
        page.get_by_label("Show").first.select_option("Probability of grade = c")
        expected = sf.predict(pd.DataFrame({"income": [500]}), model, scale="probability")["c"]
        expect(page.locator("#score")).to_have_text(f"{expected.item():.1%}")
        expect(page.get_by_text("The way to approval")).to_be_hidden()

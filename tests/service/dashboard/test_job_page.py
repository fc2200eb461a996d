"""A job's page."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.common import (
    BATTLE,
    EXPERIMENT,
    GAME,
    MARKUP,
    open_finished_job,
    wait_for_job_page,
)


def test_selected_jobs_share_a_chart_and_text_is_escaped_at_phone_width(page, server):
    tag, name = f"{uuid.uuid4().hex}&<b>#", MARKUP + "w" * 100
    game = GAME | {"actions": [[name, "b"], ["c", "d"]]}
    experiment = EXPERIMENT | {"game": game, "name": name, "tags": [tag]}
    ids = [
        server.wait(server.submit(experiment | {"name": f"{name}{index}"}))["id"]
        for index in (1, 2)
    ]
    page.set_viewport_size({"width": 360, "height": 700})

    def assert_text_fits(selector):
        expect(page.locator(selector).first).to_contain_text(name)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.goto(f"/jobs/{ids[0]}")
    assert_text_fits(".bars")
    page.get_by_role("link", name=tag).click()
    assert_text_fits("tbody")
    page.get_by_label("Select all on this page").check()
    page.get_by_role("button", name="Compare").click()
    assert_text_fits(".legend")
    page.get_by_role("link", name="Linear").click()
    expect(page.locator(".chart .curve")).to_have_count(2)


def test_curve_coordinates_match_the_trajectory(page, server):
    id = server.wait(server.submit(EXPERIMENT | {"checkpoints": 4}))["id"]
    gaps = server.get(id, "/trajectory")["metrics"]["nash_gap"]["mean"]
    page.goto(f"/jobs/{id}?log_y=0")
    axis_maximum = max(map(float, page.locator(".chart text[text-anchor=end]").all_text_contents()))
    points = page.locator(".chart .curve").get_attribute("points").split()
    x_positions, y_positions = zip(*(map(float, point.split(",")) for point in points), strict=True)
    assert x_positions == (0, 25, 50, 75, 100)
    assert y_positions == pytest.approx([100 * (1 - gap / axis_maximum) for gap in gaps], abs=0.01)


@pytest.mark.parametrize("scale", [0, 1e-300, 1e299])
def test_charts_support_any_payoff_scale(server, scale):
    game = {"kind": "matrix", "payoffs": [[3 * scale, -scale], [-2 * scale, scale]]}
    id = server.wait(server.submit(EXPERIMENT | {"game": game}))["id"]
    for query in "log_y=0", "log_x=1&log_y=1", "metric=absent&run=99&state=99":
        html = server.client.get(f"/jobs/{id}?{query}").raise_for_status().text
        assert "<polyline" in html
        assert "nan" not in html.partition("<polyline")[2].partition(">")[0]


def test_every_link_on_a_jobs_page_works(page, server):
    game = {"kind": "catalog", "name": "rock_paper_scissors"}
    page.goto(f"/jobs/{server.wait(server.submit(EXPERIMENT | {'game': game}))['id']}")
    links = set(page.locator("a").evaluate_all("links => links.map(link => link.href)"))
    assert any("simplex" in link for link in links)
    assert [link for link in links if not server.client.get(link).is_success] == []


def test_game_settings_and_every_equilibrium_are_shown(page, server):
    open_finished_job(page, server, {"game": BATTLE, "algorithm": {"name": "nash", "find": "all"}})
    expect(page.locator("#game")).to_contain_text(re.compile("An evening out.*Ann, Bob", re.DOTALL))
    expect(page.locator("#game tbody td")).to_have_text(["3, 2", "0, 0", "0, 0", "2, 3"])
    expect(page.locator("#settings")).to_contain_text("findall")
    expect(page.locator("#equilibria thead th")).to_have_text(["Ann", "Bob", "Nash gap"])
    rows = page.locator("#equilibria tbody tr").all()
    assert {tuple(row.locator("td").all_text_contents()) for row in rows} == {
        ("Opera value 3", "Opera value 2", "0"),
        ("Football value 2", "Football value 3", "0"),
        ("Opera 0.6, Football 0.4 value 1.2", "Opera 0.4, Football 0.6 value 1.2", "0"),
    }
    open_finished_job(page, server, {"game": GAME, "algorithm": {"name": "nash", "find": "pure"}})
    expect(page.locator("#equilibria")).to_contain_text("No pure equilibrium")


def test_joint_distribution_and_ratings_are_labelled(page, server):
    game = BATTLE | {"opponent_payoffs": [[3, 0], [0, 2]]}
    open_finished_job(page, server, {"game": game, "algorithm": {"name": "correlated"}})
    expect(page.locator("#joint-distribution .bars")).to_have_text("Opera / Opera1.0000")
    game = {"kind": "matrix", "payoffs": [[0, 2], [-2, 0]], "actions": [["strong", "weak"]] * 2}
    open_finished_job(
        page, server, {"game": game, "algorithm": {"name": "minimax", "selection": "max_entropy"}}
    )
    expect(page.locator(".bars").first).to_have_text("strong1.0000 rating 0 weak0.0000 rating -2")


def test_smoothed_equilibrium_is_stated_beside_the_nash_gap(page, server):
    open_finished_job(page, server, {"game": GAME, "algorithm": {"name": "qre", "temperature": 1}})
    expect(page.locator(".tiles .card").first).to_contain_text("Nash gap")
    expect(page.locator(".tiles .card").nth(1)).to_have_text(
        "Convergedyes, to a smoothed equilibrium"
    )


@pytest.mark.parametrize(("unit", "value"), [(796_600, "113,800"), (7e-33, "1e-33")])
def test_only_rounding_error_reads_as_zero(page, server, unit, value):
    game = {"kind": "matrix", "payoffs": [[3 * unit, -unit], [-2 * unit, unit]]}
    id = open_finished_job(page, server, {"game": game, "algorithm": {"name": "minimax"}})
    expect(page.locator("#policies h3").first).to_have_text(f"Player 1 · value {value}")
    expect(page.locator(".tiles strong").first).to_have_text("0")
    uniform_id = server.wait(
        server.submit({"game": game, "algorithm": {"name": "evaluate", "policies": "uniform"}})
    )["id"]
    page.goto("/")
    expect(page.locator(f"#row-{id} .number").first).to_have_text("0")
    gap = page.locator(f"#row-{uniform_id} .number").first.text_content()
    assert float(gap.replace(",", "")) == pytest.approx(unit, rel=1e-3, abs=0)


def test_finished_job_is_extended(page, server):
    id = open_finished_job(page, server, EXPERIMENT)
    page.get_by_role("link", name="Extend").click()
    steps = page.get_by_label("Total steps")
    steps.fill("500")
    steps.press("Enter")
    expect(steps).to_have_accessible_description(re.compile("^Total steps is 500, but must be"))
    steps.fill("100,000")
    steps.press("Enter")
    job = server.get(wait_for_job_page(page))
    assert (job["steps"], job["extended_from"]) == (100_000, id)
    expect(page.locator("#summary")).to_contain_text("Steps100,000")


def test_tree_policies_are_searchable_and_drawn(page, server):
    game = {"kind": "catalog", "name": "kuhn_poker"}
    id = open_finished_job(page, server, {"game": game, "algorithm": {"name": "cfr", "steps": 100}})
    label = server.get(id, "/labels")["information_sets"][1][-1]
    probabilities = server.get(id, "/result")["runs"][0]["policies"][1][-1]
    rows = page.locator(".information-sets tbody tr")
    expect(rows).to_have_count(12)
    expect(page.locator("#tree text[font-weight]")).to_have_count(30)
    search = page.get_by_label("Search information sets")
    search.fill(f"player 2 {label['name']}".upper())
    search.press("Enter")
    expect(rows).to_have_count(1)
    pairs = zip(label["actions"], probabilities, strict=True)
    expect(rows.locator(".bars")).to_have_text(" ".join(f"{action}{p:.4f}" for action, p in pairs))

"""Comparisons and sweeps."""

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.common import (
    EXPERIMENT,
    GAME,
)


def test_curves_are_labelled_by_what_differs_and_survive_a_deletion(page, server):
    changes = [{"temperature": 0.5}, {"temperature": 0.05}, {"temperature": 0.5, "steps": 2000}]
    algorithms = [{"name": "dsbr", "steps": 1000} | change for change in changes]
    jobs = [server.wait(server.submit({"game": GAME, "algorithm": item})) for item in algorithms]
    page.goto("/compare?" + "&".join(f"job={job['id']}" for job in jobs))
    labels = [
        "steps 1,000, temperature 0.5",
        "steps 1,000, temperature 0.05",
        "steps 2,000, temperature 0.5",
    ]
    expect(page.locator(".legend .text")).to_have_text(labels)

    gaps = dict(zip(labels, (job["summary"]["nash_gap"]["mean"] for job in jobs), strict=True))
    header, links = page.locator("#column-nash_gap a"), page.locator("tbody a")
    header.click()
    expect(links).to_have_text(sorted(labels, key=gaps.get))
    expect(page.locator("tbody tr").first.locator(".number").first).to_contain_class("best")
    header.click()
    expect(links).to_have_text(sorted(labels, key=gaps.get, reverse=True))
    expect(page.locator("tbody tr").first.locator(".number").first).not_to_contain_class("best")

    server.client.delete(f"/v1/jobs/{jobs[2]['id']}").raise_for_status()
    page.reload()
    expect(page.locator("#missing")).to_contain_text("1 of the selected")
    assert sorted(links.all_text_contents()) == ["temperature 0.05", "temperature 0.5"]


def test_different_tables_of_one_shape_are_told_apart(page, server):
    games = [GAME, GAME | {"payoffs": [[1, 0], [0, 1]]}]
    ids = [server.wait(server.submit(EXPERIMENT | {"game": game}))["id"] for game in games]
    page.goto(f"/compare?job={ids[0]}&job={ids[1]}")
    expect(page.locator("tbody a")).to_have_text(["2x2 matrix", "2x2 matrix #2"])


def test_sweep_over_two_axes_has_a_heat_map(page, server):
    grid = {"algorithm.temperature": [0.1, 1], "algorithm.steps": [10, 100, 10_000]}
    sweep = {"experiment": {"game": GAME, "algorithm": {"name": "dsbr"}}, "grid": grid}
    id = server.client.post("/v1/sweeps", json=sweep).raise_for_status().json()["id"]
    page.goto(f"/sweeps/{id}")
    expect(page.locator("#status")).to_have_text("succeeded")
    expect(page.locator(".heat-map thead tr").last).to_have_text("algorithm.temperature1010010,000")
    expect(page.locator(".heat-map tbody th")).to_have_text(["0.1", "1"])
    jobs = server.client.get(f"/v1/sweeps/{id}").json()["jobs"]
    gaps = [job["summary"]["nash_gap"]["mean"] for job in jobs]
    cells = page.locator(".heat-map tbody td")
    assert [float(text.rstrip("★")) for text in cells.all_text_contents()] == pytest.approx(
        gaps, rel=1e-3
    )
    expect(cells.nth(gaps.index(min(gaps)))).to_have_class("level-0")
    expect(cells.nth(gaps.index(min(gaps)))).to_contain_text("★")
    expect(cells.nth(gaps.index(max(gaps)))).to_have_class("level-9")

    server.client.delete(f"/v1/jobs/{jobs[1]['id']}").raise_for_status()
    page.reload()
    expect(cells.nth(1)).to_have_text("deleted")

"""The job list: search, pages and selections."""

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.common import (
    EXPERIMENT,
)
from tests.support.deployment import deploy


@pytest.fixture(scope="module")
def server():
    """A server without workers, so that its jobs stay queued."""
    with deploy("embedded", workers=0) as deployment:
        yield deployment


def test_selection_spans_pages_and_bulk_actions_keep_the_filter(page, server):
    for index in range(300):
        server.submit(EXPERIMENT | {"name": f"trial {index}", "tags": [f"Group-{index % 3}"]})
    rows = page.locator("tbody tr")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("/")
    page.get_by_label("Search by name or tag").fill("group-1")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("link", name="Queued").click()
    page.get_by_label("Select all on this page").check()
    page.get_by_role("link", name="Older").click()
    page.get_by_label("Select trial 1", exact=True).check()
    expect(page.locator("output")).to_have_text("Selected: 51 jobs (50 not on this page)")
    page.get_by_role("link", name="Newest").click()
    expect(page.get_by_label("Select trial 298")).to_be_checked()
    page.get_by_role("button", name="Cancel selected").click()
    expect(rows).to_have_count(49)
    expect(page).to_have_url("/?search=group-1&status=queued")
    expect(page.locator("output")).to_be_empty()

    page.get_by_role("link", name="Cancelled").click()
    page.get_by_label("Select all on this page").check()
    server.client.delete(f"/v1/jobs/{rows.first.locator('input').input_value()}").raise_for_status()
    page.get_by_role("button", name="Delete selected").click()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("trial 1 ")
    remaining_jobs = server.client.get("/v1/jobs?search=trial&limit=1000").json()["items"]
    assert len(remaining_jobs) == 250


def test_sweep_is_one_row_and_its_page_is_split(page, server):
    sweep = {"experiment": EXPERIMENT | {"name": "many seeds"}, "grid": {"seed": list(range(320))}}
    id = server.client.post("/v1/sweeps", json=sweep).raise_for_status().json()["id"]
    page.goto("/?search=many")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="many seeds").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("tbody tr").first).to_contain_text("seed 100")

    checkbox = page.get_by_label("Select seed 100")
    checkbox.check()
    server.client.post(f"/v1/jobs/{checkbox.input_value()}/cancel").raise_for_status()
    expect(page.locator("tbody tr").first).to_contain_text("cancelled")
    expect(checkbox).to_be_checked()
    expect(checkbox).to_be_focused()

    page.goto("/?search=many")
    page.get_by_label("Select many seeds").check()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete selected").click()
    expect(page.locator("main")).to_contain_text("No job matches")
    assert server.client.get(f"/v1/sweeps/{id}").status_code == 404


def test_bulk_action_without_scripts_returns_to_the_filter(browser, server):
    id = server.submit(EXPERIMENT | {"name": "plain form"})
    with browser.new_context(base_url=server.url, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto("/?search=plain")
        page.get_by_label("Select plain form").check()
        page.get_by_role("button", name="Cancel selected").click()
        expect(page.locator(f"#row-{id}")).to_contain_text("cancelled")
        expect(page).to_have_url("/?search=plain")

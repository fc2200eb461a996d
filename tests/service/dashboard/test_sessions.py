"""Signing in and out."""

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.common import (
    CELLS,
    EXPERIMENT,
    MARKUP,
    fill_form,
    sign_in,
    submit_form,
    wait_for_job_page,
)
from tests.support.deployment import deploy

KEY = "open-sesame"


@pytest.fixture(scope="module")
def server():
    with deploy("embedded", workers=0, api_keys=KEY) as deployment:
        deployment.client.headers["Authorization"] = f"Bearer {KEY}"
        yield deployment


def test_signing_out_ends_the_session_and_hides_earlier_pages(page, server):
    path = f"/jobs/{server.submit(EXPERIMENT | {'name': 'confidential'})}"
    server.client.post(f"/v1{path}/cancel").raise_for_status()
    page.goto(path)
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_be_visible()
    sign_in(page, KEY)
    expect(page).to_have_url(path)
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    assert KEY not in cookie["value"]

    page.get_by_role("link", name="Jobs").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    assert page.context.cookies() == []
    for _ in range(2):
        page.go_back()
        expect(page.get_by_role("heading")).to_have_text("Sign in")
        assert "confidential" not in page.content()
    page.context.add_cookies([cookie])
    page.goto(path)
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_form_sent_after_the_session_has_ended_keeps_its_content(page, server):
    page.goto("/new")
    sign_in(page, KEY)
    page.get_by_label("Paste a table").check()
    fill_form(page, "sbr", Payoff=CELLS, Name=MARKUP)
    page.context.clear_cookies()
    submit_form(page)
    sign_in(page, KEY)
    expect(page.get_by_label("Payoff table")).to_have_value(CELLS)
    submit_form(page)
    id = wait_for_job_page(page)
    assert (server.get(id)["name"], server.get(id)["algorithm"]) == (MARKUP, "sbr")

    server.client.post(f"/v1/jobs/{id}/cancel").raise_for_status()
    page.goto(f"/jobs/{id}")
    page.context.clear_cookies()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    sign_in(page, KEY)
    expect(page).to_have_url(f"/jobs/{id}")


@pytest.mark.parametrize(
    "url", ["//127.0.0.1:1", "/\\127.0.0.1:1", "/\t/127.0.0.1:1", "http://127.0.0.1:1"]
)
def test_sign_in_redirects_only_within_the_server(server, url):
    response = server.client.post("/sign-in", params={"next": url}, data={"key": KEY})
    assert response.headers["location"] == "/"

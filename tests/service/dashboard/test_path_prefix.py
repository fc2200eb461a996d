"""The dashboard behind nginx, with TLS and a path prefix."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.service.dashboard.common import CELLS, sign_in, submit_form, wait_for_job_page
from tests.support.deployment import deploy
from tests.support.servers import Nginx

KEY = "0123456789abcdef0123456789abcdef"
MANUAL = Path(__file__).parents[3] / "docs/operations.md"
LIST_URLS_SCRIPT = """elements => elements.map(
    element => element.href ?? element.src ?? element.action ?? element.formAction)"""


def test_every_url_keeps_the_scheme_and_the_prefix(page):
    [location] = re.findall(r"```nginx\n(.+?)```", MANUAL.read_text(), re.DOTALL)
    with (
        deploy("embedded", root_path="/sbr", api_keys=KEY) as server,
        Nginx(location.replace("http://127.0.0.1:8000", server.url)) as proxy,
    ):
        prefix, urls, failed_urls = f"{proxy.url}/sbr/", set(), []
        page.on("request", lambda request: urls.add(request.url))
        page.on("response", lambda item: item.status >= 400 and failed_urls.append(item.url))
        page.on("dialog", lambda dialog: dialog.accept())

        def collect_urls():
            elements = page.locator("[href], [src], form, [formaction]")
            urls.update(elements.evaluate_all(LIST_URLS_SCRIPT))

        page.goto(f"{prefix}new")
        collect_urls()
        sign_in(page, KEY)
        page.get_by_label("Paste a table").check()
        collect_urls()
        submit_form(page, "dsbr", Payoff=CELLS, Steps="10", Tags="proxied")
        wait_for_job_page(page)
        expect(page.locator("#status")).to_have_text("succeeded")
        collect_urls()
        page.get_by_role("link", name="Extend").click()
        page.get_by_role("button", name="Extend").click()
        page.get_by_role("link", name="Run again").click()
        page.get_by_text("Other fields").click()
        submit_form(page, Sweep="algorithm.steps=5,6\nalgorithm.temperature=1,2")
        expect(page.locator(".heat-map")).to_be_visible()
        collect_urls()
        page.get_by_role("link", name="Jobs").click()
        page.get_by_label("Select all on this page").check()
        collect_urls()
        page.get_by_role("button", name="Delete selected").click()
        expect(page.get_by_role("heading", name="No jobs yet")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        expect(page).to_have_url(f"{prefix}sign-in")
        assert [url for url in urls if not url.startswith(prefix)] == []
        assert failed_urls == []

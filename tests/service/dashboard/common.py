"""The games and actions that the dashboard's tests share."""

import re

# The row player's equilibrium is (3/7, 4/7), the column player's (2/7, 5/7), the value 1/7.
CELLS = "\tLeft\tRight\nTop\t3\t-1\nBottom\t-2\t1"
GAME = {"kind": "matrix", "payoffs": [[3, -1], [-2, 1]]}
EXPERIMENT = {"game": GAME, "algorithm": {"name": "sbr", "steps": 1000}}
MARKUP = '<img src=x onerror="alert(1)">&amp;</textarea>'
BATTLE = {
    "kind": "matrix",
    "title": "An evening out",
    "players": ["Ann", "Bob"],
    "payoffs": [[3, 0], [0, 2]],
    "opponent_payoffs": [[2, 0], [0, 3]],
    "actions": [["Opera", "Football"]] * 2,
}


def fill_form(page, *algorithms, **fields):
    for name in algorithms:
        page.check(f"[name=algorithm][value={name}]")
    for label, text in fields.items():
        page.get_by_role("textbox", name=re.compile(f"^{label}")).fill(text)


def submit_form(page, *algorithms, **fields):
    fill_form(page, *algorithms, **fields)
    page.get_by_role("button", name="Start").click()


def open_finished_job(page, server, experiment):
    job = server.wait(server.submit(experiment))
    assert job["status"] == "succeeded", job
    page.goto(f"/jobs/{job['id']}")
    return job["id"]


def wait_for_job_page(page):
    """Return the id of the job whose page the browser opens."""
    page.wait_for_url(re.compile(r"/jobs/\w+$"))
    return page.url.rpartition("/")[2]


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()

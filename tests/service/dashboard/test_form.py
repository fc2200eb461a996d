"""The form that starts a job."""

import io
import re
import uuid

import pytest
import xlsxwriter
from playwright.sync_api import expect

from tests.service.dashboard.common import (
    CELLS,
    GAME,
    MARKUP,
    fill_form,
    open_finished_job,
    submit_form,
    wait_for_job_page,
)


def test_pasted_table_is_solved_and_reused_in_a_comparison(page):
    page.goto("/")
    page.get_by_role("link", name="New job").click()
    page.get_by_label("Paste a table").check()
    submit_form(page, "minimax", Payoff=CELLS)
    policies = page.locator("#policies")
    expect(policies).to_contain_text("Player 1 · value 0.1429 Top0.4286 Bottom0.5714")
    expect(policies).to_contain_text("Left0.2857 Right0.7143")

    page.get_by_role("link", name="Use this game").click()
    submit_form(page, "sbr", "dsbr", "omwu", Steps="1e3", Runs="4")
    expect(page.locator("#status")).to_have_text("succeeded")
    expect(page.locator(".legend .text")).to_have_text(["sbr", "dsbr", "omwu"])
    expect(page.locator(".chart .band")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the table").click()
    assert len(download.value.path().read_text().splitlines()) == 4


def test_uploaded_game_updates_live_and_keeps_focus_until_cancelled(page, server):
    page.goto("/new")
    page.get_by_label("Upload a file").check()
    csv_bytes = "\ufeff;L;R\r\nT;0,5;-1\r\nB;-2;1,5\r\n".encode()
    page.set_input_files(
        "[name=file]", {"name": "a.CSV", "mimeType": "text/csv", "buffer": csv_bytes}
    )
    page.get_by_text("Other fields").click()
    # On this budget, sbr would play uniformly for minutes, and its runs would not differ.
    submit_form(page, "bandit_mirror", Steps="1e11", Runs="2", Set="checkpoint_spacing=log")
    id = wait_for_job_page(page)
    try:
        expect(page.locator(".chart .band")).to_have_count(1)
        curve, link = page.locator(".chart .curve"), page.get_by_role("link", name="Linear")
        link.focus()
        expect(curve).not_to_have_attribute("points", curve.get_attribute("points"))
        expect(link).to_be_focused()
        assert server.get(id, "/experiment")["game"]["payoffs"] == [[0.5, -1], [-2, 1.5]]
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#status")).to_have_text("cancelled")
        expect(curve).to_have_count(1)
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Delete").click()
        page.wait_for_url("/")
        assert page.goto(f"/jobs/{id}").status == 404
        expect(page.get_by_role("heading")).to_have_text("Not Found")
    finally:
        server.client.delete(f"/v1/jobs/{id}")


def test_catalog_game_takes_parameters_and_shows_each_state(page, server):
    page.goto("/new")
    page.get_by_label("Catalog game").select_option("soccer")
    page.fill("[name='params.soccer.discount']", "0.5")
    submit_form(page, Steps="1000")
    id = wait_for_job_page(page)
    page.get_by_label("State").select_option(index=7)
    page.wait_for_url("**state=7*")
    assert server.get(id, "/experiment")["game"]["params"] == {"discount": 0.5}
    north = server.get(id, "/result")["runs"][0]["policies"][0][7][0]
    expect(page.locator(".bars").first).to_contain_text(f"north{north:.4f}")


def test_validation_error_is_shown_and_form_values_are_preserved(page):
    page.goto("/new")
    page.get_by_label("Paste a table").check()
    submit_form(page, "omwu", Payoff=f"\n1,2\n3,{MARKUP}", Name=MARKUP)
    expect(page.get_by_label("Payoff table")).to_have_accessible_description(
        re.compile("ow 3, column")
    )
    expect(page.get_by_label("Payoff table")).to_have_value(f"\n1,2\n3,{MARKUP}")
    expect(page.get_by_role("textbox", name="Name")).to_have_value(MARKUP)
    expect(page.locator("[value=omwu]")).to_be_checked()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"source": "file"}, "Choose a file"),
        ({"game": "soccer", "runs": "many"}, "Runs should be a whole number"),
        ({"game": "soccer", "assignments": "a." * 3000 + "b=1"}, "should name a field"),
        ({"game": "soccer", "axes": "seed=1\n" * 101}, "at most 100 fields"),
    ],
    ids=["no file", "text", "long path", "many lines"],
)
def test_invalid_fields_are_rejected_with_a_message(server, fields, message):
    response = server.client.post("/new", data=fields)
    assert response.status_code == 422
    assert message in response.text


def test_errors_appear_beside_their_fields_and_the_file_stays_selected(page, server):
    page.goto("/new")
    page.get_by_label("Upload a file").check()
    page.set_input_files(
        "[name=file]", {"name": "a.tsv", "mimeType": "text/csv", "buffer": CELLS.encode()}
    )
    steps = page.get_by_label("Steps", exact=True)
    submit_form(page, "sbr", Steps="many")
    expect(steps).to_have_accessible_description("Steps should be a whole number")
    expect(steps).to_be_focused()
    submit_form(page, Steps="100,000", Runs="0")
    expect(page.get_by_label("Runs", exact=True)).to_have_accessible_description(
        re.compile("^Runs should be")
    )
    expect(steps).to_have_accessible_description("")
    submit_form(page, Runs="")
    experiment = server.get(wait_for_job_page(page), "/experiment")
    assert (experiment["algorithm"]["steps"], experiment["game"]["payoffs"]) == (
        100_000,
        GAME["payoffs"],
    )


@pytest.mark.parametrize(
    ("fields", "field_name", "message"),
    [
        ({"params.soccer.discount": "2"}, "params.soccer.discount", "discount should be"),
        (
            {"algorithm": ["vi_sbr", "wolf_phc"], "algorithm.steps": "0"},
            "algorithm.steps",
            "Steps should be",
        ),
        (
            {"algorithm": "minimax", "algorithm.steps": "5"},
            "algorithm.steps",
            "Steps does not apply",
        ),
        ({"axes": "seed=1,x"}, "axes", "seed should be a whole number"),
        ({"axes": "seed=1,2", "runs": "x"}, "runs", "Runs should be a whole number"),
        ({"assignments": "checkpoints=0"}, "assignments", "checkpoints should be"),
        ({"algorithm": "cfr"}, "algorithm", "cfr does not support"),
        (
            {"source": "table", "table": CELLS, "options.discount": "x"},
            "options.discount",
            "discount should be a number",
        ),
    ],
)
def test_each_error_is_assigned_to_the_field_that_caused_it(server, fields, field_name, message):
    html = server.client.post("/new", data={"game": "soccer"} | fields).text
    [(actual_name, actual_message)] = re.findall(r'id="errors-([^"]+)"><p>(.*?)</p>', html)
    assert (actual_name, actual_message[: len(message)]) == (field_name, message)


def test_double_click_and_resubmission_make_one_job(page, server):
    name = uuid.uuid4().hex
    page.goto("/new")
    fill_form(page, "minimax", Name=name)
    fields = page.evaluate("Object.fromEntries(new FormData(document.forms['job-form']))")
    page.get_by_role("button", name="Start").dblclick()
    id = wait_for_job_page(page)
    assert server.client.post("/new", data=fields).headers["location"] == f"/jobs/{id}"
    assert len(server.client.get("/v1/jobs", params={"search": name}).json()["items"]) == 1
    edited = server.client.post("/new", data=fields | {"seed": "1"})
    assert edited.headers["location"] != f"/jobs/{id}"


def test_workbook_is_previewed_and_read_with_options(page, server):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        for name, payoff in ("First", 1), ("Second", 113_800):
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate([["", "L", "R"], ["T", payoff, -1], ["B", -2, 4]]):
                sheet.write_row(index, 0, row)
    page.goto("/new")
    page.get_by_label("Upload a file").check()
    page.get_by_text("Reading options").click()
    page.set_input_files(
        "[name=file]",
        {"name": "a.xlsx", "mimeType": "application/zip", "buffer": buffer.getvalue()},
    )
    sheet_field = page.get_by_label("sheet", exact=True)
    sheet_field.fill("Second")
    preview = page.locator("#preview")
    expect(preview).to_contain_text("2x2 matrix")
    expect(preview.locator("th")).to_have_text(["L", "R", "T", "B"])
    expect(preview.locator("tbody td").first).to_have_text("113,800, -113,800")
    expect(sheet_field).to_be_focused()
    submit_form(page, "minimax")
    assert server.get(wait_for_job_page(page), "/experiment")["game"]["payoffs"][0] == [113_800, -1]


@pytest.mark.parametrize(
    "game", [GAME, {"kind": "catalog", "name": "random_matrix", "params": {"seed": 4}}]
)
def test_run_again_submits_the_same_experiment(page, server, game):
    algorithm = {"name": "omwu", "steps": 2000, "initial_policies": None}
    experiment = {
        "game": game,
        "algorithm": algorithm,
        "seed": 3,
        "name": MARKUP,
        "tags": ["a, b", "c"],
    }
    id = open_finished_job(
        page, server, experiment | {"checkpoint_spacing": "log", "keep_policies": False}
    )
    page.get_by_role("link", name="Run again").click()
    expect(page.get_by_label("Steps", exact=True)).to_have_value("2000")
    submit_form(page)
    new_id = wait_for_job_page(page)
    assert new_id != id
    assert server.get(new_id, "/experiment") == server.get(id, "/experiment")

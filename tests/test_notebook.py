"""Runs the example notebook in a real kernel, in the library and through a server."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.support.deployment import Deployment

NOTEBOOK_PATH = Path(__file__).parents[1] / "examples" / "compare_learners.ipynb"
PROGRESS_SOURCE = """
from sbr_core.execution import notebook

notebook.PROGRESS_DELAY_SECONDS = 0
sbr_core.run_sweep({"experiment": experiment, "grid": {"game": grid["game"]}})
"""


def run_notebook(notebook, directory):
    """Return the last output of each code cell, and the HTML of every display message."""
    displayed_html = []

    class RecordingClient(NotebookClient):
        def process_message(self, message, *arguments):
            if message["msg_type"] == "display_data":
                displayed_html.append(message["content"]["data"].get("text/html", ""))
            return super().process_message(message, *arguments)

    RecordingClient(notebook, timeout=300, resources={"metadata": {"path": directory}}).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [cell.outputs[-1].data for cell in cells], displayed_html


def test_the_notebook_shows_the_same_outputs_locally_and_through_a_server(tmp_path):
    notebook = nbformat.read(NOTEBOOK_PATH, 4)
    assert sum(len(cell.source.splitlines()) for cell in notebook.cells[1:3]) <= 15
    notebook.cells.append(nbformat.v4.new_code_cell(PROGRESS_SOURCE))
    (figure, table, curves, result, sweep), displayed_html = run_notebook(notebook, tmp_path)
    assert "image/png" in figure
    assert table["text/html"].count("<td>colonel_blotto</td>") == 3
    assert "steps=1,000,000" in result["text/plain"]
    for summary in [result, sweep]:
        assert len(summary["text/plain"]) < 200
        assert "<table" in summary["text/html"]
        assert "<img" in summary["text/html"]
    assert any("<progress" in html for html in displayed_html)

    notebook = nbformat.read(NOTEBOOK_PATH, 4)
    with Deployment(tmp_path) as server:
        notebook.cells[1].source = notebook.cells[1].source.replace(
            "sbr_core.run_sweep", f"sbr_service.Client({server.url!r}).run_sweep"
        )
        notebook.cells[1].source = "import sbr_service\n" + notebook.cells[1].source
        assert run_notebook(notebook, tmp_path)[0] == [figure, table, curves, result]

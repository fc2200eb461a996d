"""Runs the examples of the README and the manual, and follows their links."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

import sbr_core
from sbr_core.algorithms.registry import ALGORITHMS
from sbr_core.games.catalog import CATALOG

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")])
DOCUMENTED_URL = "http://127.0.0.1:8000"
BLOCK = re.compile(r"^( *)```(?P<language>\w*)\n(?P<code>.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)")
NEEDS_SERVER = re.compile(r"127\.0\.0\.1:8000|SBR_URL|sbr_service|\bsbr (?!run|theory)\w")
# A page's shell blocks share their variables, and any failure, HTTP errors too, stops them.
SHELL_TEMPLATE = (
    "set -aeo pipefail\nsource '{variables_path}'\n{code}\nexport -p > '{variables_path}'"
)


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def extract_examples(page):
    """Return the language, line offset and code of each executable block in `page`."""
    text = page.read_text(encoding="utf-8")
    return [
        (block["language"], text.count("\n", 0, block.start("code")), dedent(block["code"]))
        for block in BLOCK.finditer(text)
        if block["language"] in ("python", "sh", "json")
    ]


def run_json(code):
    if '"game"' not in code:
        return
    fields = json.loads(code)
    if "grid" in fields:
        assert sbr_core.run_sweep(fields).status == "succeeded"
    elif "game" in fields and "id" not in fields:
        assert sbr_core.run(fields).runs


def run_shell(code, config_directory):
    script = SHELL_TEMPLATE.format(code=code, variables_path=config_directory / "variables")
    process = subprocess.run(
        ["bash", "-c", script],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, f"{code}\n{process.stdout[-2000:]}\n{process.stderr[-2000:]}"


@pytest.fixture
def config_directory(tmp_path, monkeypatch):
    """Change to a temporary directory; return its parent, which holds the configuration."""
    shutil.copytree(ROOT / "examples", tmp_path / "work" / "examples")
    monkeypatch.chdir(tmp_path / "work")
    (tmp_path / "variables").touch()
    (tmp_path / ".curlrc").write_text("fail-with-body\n")
    for name in [name for name in os.environ if name.startswith("SBR_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CURL_HOME", str(tmp_path))
    monkeypatch.setenv("SBR_DATABASE_URL", f"sqlite:///{tmp_path}/sbr.db")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


@parametrize_pages([page for page in PAGES if extract_examples(page)])
def test_examples_run(page, config_directory, monkeypatch, request):
    examples, url = extract_examples(page), DOCUMENTED_URL
    if any(NEEDS_SERVER.search(code) for _, _, code in examples):
        url = request.getfixturevalue("server").url
        monkeypatch.setenv("SBR_URL", url)
    for registry in ALGORITHMS, CATALOG:
        # The examples register plug-ins, which other tests must not see.
        monkeypatch.setattr(registry, "data", dict(registry))
    namespace = {"__name__": "__main__"}
    for language, line, source in examples:
        code = source.replace(DOCUMENTED_URL, url)
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), namespace)
        elif language == "sh":
            run_shell(code, config_directory)
        else:
            run_json(code)


def read_prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@parametrize_pages(PAGES)
def test_relative_links_resolve(page):
    broken_links = []
    for path, anchor in LINK.findall(re.sub(r"`[^`\n]*`", "", read_prose(page))):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{path}#{anchor}" if anchor else path)
    assert broken_links == []


def test_every_algorithm_has_a_page_with_an_example():
    pages = (ROOT / "docs" / "algorithms").glob("*.md")
    assert set(ALGORITHMS) - {page.stem for page in pages if extract_examples(page)} == set()

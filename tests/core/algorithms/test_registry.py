"""Plug-in algorithms are validated, described and run like the built-in ones."""

import os
import subprocess
import sys
import textwrap
from typing import Literal

import pytest

import sbr_core
from sbr_core import SbrError
from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.full_information.omwu import Omwu
from sbr_core.algorithms.registry import ALGORITHMS, register_algorithm

GAME = {"kind": "matrix", "payoffs": [[2, -1], [-1, 1]]}
PLUGIN_SOURCE = """
from typing import Literal
from sbr_core.algorithms.full_information.omwu import Omwu

class Renamed(Omwu):
    name: Literal["renamed"] = "renamed"
"""
RUN_SOURCE = f"""
import sbr_core
print(sbr_core.run({{"game": {GAME}, "algorithm": {{"name": "renamed", "steps": 9}}}}).steps)
"""


class Renamed(Omwu):
    name: Literal["renamed"] = "renamed"


@pytest.fixture
def isolated_registry(monkeypatch):
    monkeypatch.setattr(ALGORITHMS, "data", dict(ALGORITHMS))


def run_script(source, directory, **variables):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        cwd=directory,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.usefixtures("isolated_registry")
def test_an_algorithm_registered_after_the_first_run_is_available():
    expected = sbr_core.run({"game": GAME, "algorithm": {"name": "omwu", "steps": 9}})
    register_algorithm(Renamed)
    result = sbr_core.run({"game": GAME, "algorithm": {"name": "renamed", "steps": 9}})
    assert result.runs == expected.runs
    assert "Renamed" in sbr_core.Experiment.model_json_schema()["$defs"]
    with pytest.raises(sbr_core.InvalidInput, match="did you mean 'renamed'"):
        sbr_core.run({"game": GAME, "algorithm": {"name": "renamd"}})


def test_an_unregistered_instance_can_be_the_algorithm():
    result = sbr_core.run({"game": GAME, "algorithm": Renamed(steps=9)})
    assert (result.algorithm.name, result.steps) == ("renamed", 9)


@pytest.mark.usefixtures("isolated_registry")
def test_a_plugin_can_be_redefined_but_a_built_in_cannot():
    class Redefined(Renamed):
        pass

    class Duplicate(Omwu):
        pass

    register_algorithm(Renamed)
    register_algorithm(Redefined)
    assert ALGORITHMS["renamed"] is Redefined
    with pytest.raises(SbrError, match="'omwu' is a built-in name"):
        register_algorithm(Duplicate)


def test_an_incomplete_class_is_rejected_with_what_it_lacks():
    class Unnamed(Omwu):
        name: str = "unnamed"

    class Empty(Algorithm):
        name: Literal["empty"] = "empty"

    for plugin_class, message in [
        (dict, "must be a subclass of Algorithm"),
        (Unnamed, "must declare its name"),
        (Empty, "must define budget, resolve, start, observes"),
    ]:
        with pytest.raises(SbrError, match=message):
            register_algorithm(plugin_class)


def test_an_entry_point_is_loaded(tmp_path):
    (tmp_path / "my_plugin.py").write_text(PLUGIN_SOURCE)
    metadata_directory = tmp_path / "my_plugin-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: my-plugin\nVersion: 1\n")
    entry_point = "[sbr.algorithms]\nrenamed = my_plugin:Renamed\n"
    (metadata_directory / "entry_points.txt").write_text(entry_point)
    assert run_script(RUN_SOURCE, tmp_path).stdout == "9\n"


def test_a_module_in_sbr_plugins_is_loaded(tmp_path):
    registration = "from sbr_core.algorithms.registry import register_algorithm as r; r(Renamed)"
    (tmp_path / "my_plugin.py").write_text(PLUGIN_SOURCE + registration)
    assert run_script(RUN_SOURCE, tmp_path, SBR_PLUGINS="json, my_plugin").stdout == "9\n"


def test_a_plugin_that_cannot_load_is_named(tmp_path):
    errors = run_script(RUN_SOURCE, tmp_path, SBR_PLUGINS="absent_module").stderr
    assert "cannot load the plug-in absent_module: ModuleNotFoundError" in errors

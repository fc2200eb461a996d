"""A grid over an experiment's fields, and the table of each point's result."""

from sbr_core.sweeps.grid import Sweep, expand_sweep, with_field
from sbr_core.sweeps.parameters import format_parameters
from sbr_core.sweeps.result import PointResult, SweepResult
from sbr_core.sweeps.runner import run_sweep
from sbr_core.sweeps.summary import PointRecord, stream_sweep_csv, table, table_csv

__all__ = [
    "PointRecord",
    "PointResult",
    "Sweep",
    "SweepResult",
    "expand_sweep",
    "format_parameters",
    "run_sweep",
    "stream_sweep_csv",
    "table",
    "table_csv",
    "with_field",
]

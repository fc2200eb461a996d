"""Checks an experiment against the paper's theorems without running it."""

from sbr_core.theory.models import TheoryOptions, TheoryReport
from sbr_core.theory.reporting import report, report_plan

__all__ = ["TheoryOptions", "TheoryReport", "report", "report_plan"]

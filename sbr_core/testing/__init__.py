"""The contract suite that every built-in algorithm passes, for the authors of plug-ins."""

from sbr_core.testing.contract import check_algorithm

__all__ = ["check_algorithm"]

"""Thread-safe figures of trajectories. matplotlib is imported on first use."""

from sbr_core.plots.curves import learning_curve_panels, learning_curves
from sbr_core.plots.figures import render
from sbr_core.plots.simplex import simplex_path

__all__ = ["learning_curve_panels", "learning_curves", "render", "simplex_path"]

"""The pricing example reproduces the published collusion result."""

import numpy as np
import pytest

from examples import pricing
from sbr_core.plots import render


def test_the_mean_profit_gain_is_the_published_one():
    result = pricing.run_experiment(run_count=48, checkpoint_count=2)
    gains = [
        pricing.compute_profit_gain(pricing.compute_long_run_profit(run)) for run in result.runs
    ]
    assert np.mean(gains) == pytest.approx(0.84, abs=0.04)
    assert render(pricing.draw_figure(result, gains), "png").startswith(b"\x89PNG")

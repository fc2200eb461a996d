"""Independent Q-learners learn to collude (Calvano, Calzolari, Denicolò and Pastorello, 2020).

Prints the mean profit gain, and draws pricing.png in the directory that the argument names.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import sbr_core
from sbr_core.games.catalog.pricing_duopoly import PricingDuopoly
from sbr_core.plots import render

MARKET = PricingDuopoly()
GAME = MARKET.build()


def run_experiment(run_count=96, checkpoint_count=15):
    # q starts at each price's profit against a uniform rival, earned forever.
    initial_q = GAME.get_table(0).mean(axis=1) / (1 - GAME.discount)
    algorithm = {
        "name": "independent_q",
        "steps": 3_000_000,
        "alpha": 0.15,
        "alpha_decay": 0,
        "exploration_schedule": "exponential",
        "exploration_decay": 4e-6,
        "initial_estimates": {"q": [initial_q, initial_q]},
        "recommendation": "greedy",
    }
    game = {"kind": "catalog", "name": "pricing_duopoly"}
    experiment = {"game": game, "algorithm": algorithm, "runs": run_count}
    return sbr_core.run(experiment | {"checkpoints": checkpoint_count, "keep_policies": False})


def compute_profit_gain(profit):
    """Return `profit` on the scale from the one-shot Nash profit, 0, to the monopoly profit, 1."""
    nash_profit, monopoly_profit = (
        MARKET.compute_profit(price, price) for price in (MARKET.nash_price, MARKET.monopoly_price)
    )
    return (profit - nash_profit) / (monopoly_profit - nash_profit)


def compute_long_run_profit(run):
    """Return the firms' mean profit in the price cycles that the greedy policies of `run` reach."""
    first_prices, second_prices = (policy.argmax(axis=1) for policy in run.policies)
    successors = MARKET.prices * first_prices + second_prices
    profits = (GAME.get_table(0) + GAME.get_table(1)).ravel() / 2
    # From every state, play reaches its cycle within `state_count` steps.
    states, history = np.arange(GAME.state_count), []
    for _ in range(4 * GAME.state_count):
        states = successors[states]
        history.append(profits[states])
    return np.mean(history[GAME.state_count :])


def draw_figure(result, gains):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    curve_axes, histogram_axes = figure.subplots(1, 2)
    steps = np.array(result.trajectory.steps)
    for firm in (1, 2):
        # The curve is the mean since step 0, so differences give the mean between checkpoints.
        totals = steps * np.array(result.trajectory.metrics[f"average_reward_{firm}"].mean)
        interval_gains = compute_profit_gain(np.diff(totals) / np.diff(steps))
        curve_axes.plot(steps[1:], interval_gains, label=f"Firm {firm}")
    curve_axes.set(xlabel="Steps", ylabel="Profit gain", ylim=(0, 1), title="While learning")
    curve_axes.legend()
    histogram_axes.hist(gains, bins=np.linspace(0, 1, 21))
    title = f"Final greedy policies: mean {np.mean(gains):.2f}"
    histogram_axes.set(xlabel="Profit gain (0: Nash, 1: monopoly)", ylabel="Runs", title=title)
    return figure


if __name__ == "__main__":
    result = run_experiment()
    gains = [compute_profit_gain(compute_long_run_profit(run)) for run in result.runs]
    print(f"profit gain: mean {np.mean(gains):.3f}, standard deviation {np.std(gains):.3f}")
    output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    (output_directory / "pricing.png").write_bytes(render(draw_figure(result, gains), "png"))

"""Plain transcriptions and independent solvers for one-move games with `payoffs[player, ...]`."""

import numpy as np
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp, softmax

import sbr_core


def build_spec(payoffs):
    return {"kind": "n_player", "payoffs": list(np.asarray(payoffs, float))}


def run_algorithm(payoffs, name, **parameters):
    return sbr_core.run({"game": build_spec(payoffs), "algorithm": {"name": name, **parameters}})


def draw_payoffs(shape, seed, level_count=None):
    """Return random payoffs: uniform, or integers below `level_count`, which are degenerate."""
    rng, size = np.random.default_rng(seed), (len(shape), *shape)
    return rng.integers(level_count, size=size).astype(float) if level_count else rng.random(size)


def build_incentive_rows(payoffs, coarse):
    """Return the `[constraint, cell]` gains of every deviation."""
    rows = []
    for player, table in enumerate(payoffs):
        actions = np.indices(table.shape)[player]
        for deviation in range(table.shape[player]):
            gains = np.take(table, [deviation], player) - table
            masks = (
                [True] if coarse else [actions == action for action in range(table.shape[player])]
            )
            rows += [(gains * mask).ravel() for mask in masks]
    return np.array(rows)


def solve_max_welfare(rows, welfare, **options):
    """Return HiGHS's maximum of `welfare @ p` over distributions with `rows @ p <= 0`."""
    ones = np.ones((1, len(welfare)))
    return -linprog(-welfare, rows, np.zeros(rows.shape[0]), ones, [1], **options).fun


def solve_max_entropy(rows):
    """Return the maximum-entropy distribution with `rows @ p <= 0`, by L-BFGS-B on the dual."""

    def evaluate_dual(multipliers):
        logits = -(rows.T @ multipliers)
        return logsumexp(logits), -(rows @ softmax(logits))

    start, options = (
        np.zeros(rows.shape[0]),
        {"ftol": 0, "gtol": 1e-10, "maxfun": 50_000, "maxiter": 50_000},
    )
    solution = minimize(
        evaluate_dual, start, jac=True, bounds=[(0, None)] * len(start), options=options
    )
    return softmax(-(rows.T @ solution.x))


def compute_action_payoffs(payoffs, policies):
    """Return each player's expected payoff per action against the others' `policies`."""
    results = []
    for player, table in enumerate(payoffs):
        for other in reversed(range(len(policies))):
            if other > player:
                table = table @ policies[other]
        for other in range(player):
            table = (policies[other] @ table.reshape(len(table), -1)).reshape(table.shape[1:])
        results.append(table)
    return results


def take_replicator_step(payoffs, policies, stepsize, mutation=0.0):
    def compute_velocity(offset, direction):
        point = [x + offset * v for x, v in zip(policies, direction, strict=True)]
        pairs = zip(point, compute_action_payoffs(payoffs, point), strict=True)
        return [x * (u - x @ u) + mutation * (1 / len(x) - x) for x, u in pairs]

    first = compute_velocity(0, policies)
    second = compute_velocity(stepsize / 2, first)
    third = compute_velocity(stepsize / 2, second)
    fourth = compute_velocity(stepsize, third)
    stages = zip(policies, first, second, third, fourth, strict=True)
    return [x + stepsize / 6 * (a + 2 * b + 2 * c + d) for x, a, b, c, d in stages]


def take_magnetic_step(payoffs, policies, temperature, eta, xp=np):
    pairs = zip(policies, compute_action_payoffs(payoffs, policies), strict=True)
    weights = [xp.exp((xp.log(x) + eta * u) / (1 + eta * temperature)) for x, u in pairs]
    return [weight / weight.sum() for weight in weights]


def build_alpha_rank_chain(payoffs, alpha, population_size):
    """Return the `[cell, cell]` transition matrix of multi-population alpha-rank."""
    shape = payoffs.shape[1:]
    cells = np.arange(payoffs[0].size).reshape(shape)
    chain = np.zeros((cells.size, cells.size))
    for player, table in enumerate(payoffs):
        for shift in range(1, shape[player]):
            gains = alpha * (np.roll(table, shift, player) - table)
            with np.errstate(invalid="ignore"):
                fixation = np.expm1(-gains) / np.expm1(-population_size * gains)
            fixation[gains == 0] = 1 / population_size
            chain[cells, np.roll(cells, shift, player)] = fixation / (sum(shape) - len(shape))
    return chain + np.diag(1 - chain.sum(axis=1))


def solve_stationary_distribution(chain):
    system = chain.T - np.eye(len(chain))
    system[0] = 1
    return np.linalg.solve(system, np.eye(1, len(chain))[0])

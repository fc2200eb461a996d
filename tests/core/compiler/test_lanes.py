import numpy as np
import pytest
from scipy import stats

from sbr_core.compiler.arithmetic import exp2, log2
from sbr_core.compiler.decorators import kernel
from sbr_core.compiler.lanes import get_interleaved_pointer, make_vector, to_bits
from sbr_core.compiler.random import create_stream_keys, draw_uniform
from sbr_core.compiler.sampling import ALIAS, PRIMARY, THRESHOLD, build_alias_table
from tests.reference.sampled import draw_uniforms


@kernel(allocates=False)
def apply_functions(numbers, powers, logarithms, lane_numbers):
    lanes = make_vector(lane_numbers)
    for entry in range(len(numbers)):
        power = exp2(get_interleaved_pointer(numbers, lanes)[entry])
        get_interleaved_pointer(powers, lanes)[entry] = power
        get_interleaved_pointer(logarithms, lanes)[entry] = log2(power)


@kernel(allocates=False)
def fill_uniform(keys, out, lane_numbers):
    lanes = make_vector(lane_numbers)
    key = get_interleaved_pointer(keys, lanes)
    for counter in range(len(out)):
        get_interleaved_pointer(out, lanes)[counter] = draw_uniform(
            to_bits(key[0]), to_bits(key[1]), counter
        )


@kernel(allocates=False)
def convert_integers(integer_bits, floats, lane_numbers):
    lanes = make_vector(lane_numbers)
    for entry in range(len(floats)):
        integers = to_bits(get_interleaved_pointer(integer_bits, lanes)[entry])
        get_interleaved_pointer(floats, lanes)[entry] = integers


def test_integer_lanes_convert_to_the_nearest_float():
    rng = np.random.default_rng(0)
    integers = rng.integers(-(2**63), 2**63, (500, 8)) >> rng.integers(0, 64, (500, 8))
    integers[0] = [0, -1, 2**32, -(2**32), 2**53 + 1, 2**53 + 3, 2**63 - 1, -(2**63)]
    floats = np.empty(integers.shape)
    convert_integers(integers.view(float), floats, tuple(range(8)))
    assert floats.tobytes() == integers.astype(float).tobytes()


def evaluate_functions(numbers, width):
    powers, logarithms = np.empty((2, len(numbers) // width, width))
    apply_functions(numbers.reshape(-1, width), powers, logarithms, tuple(range(width)))
    return powers.ravel(), logarithms.ravel()


def test_exp2_and_log2_match_numpy_and_agree_across_widths():
    numbers = np.random.default_rng(0).uniform(-1, 1, 8000) * np.repeat([1, 699], 4000)
    powers, logarithms = evaluate_functions(numbers, 8)
    np.testing.assert_allclose(powers, np.exp2(numbers), rtol=1e-15)
    np.testing.assert_allclose(logarithms, np.log2(powers), rtol=2e-15)
    np.testing.assert_array_equal(evaluate_functions(numbers, 1), (powers, logarithms))


def test_exp2_clamps_exponents_that_would_overflow():
    powers, _ = evaluate_functions(np.array([np.inf, 1e308, -1e308, -np.inf]), 1)
    assert powers.tolist() == [2.0**700, 2.0**700, 2.0**-700, 2.0**-700]


def test_streams_are_splitmix_uniform_and_uncorrelated():
    keys = create_stream_keys(0, range(8))
    out = np.empty((20_000, 8))
    fill_uniform(keys.T.copy().view(float), out, tuple(range(8)))
    for run in range(8):
        np.testing.assert_array_equal(out[:, run], draw_uniforms(0, run, np.arange(20_000)))
    assert stats.kstest(out.ravel(), "uniform").pvalue > 0.01
    correlations = np.corrcoef(np.hstack([out[1:], out[:-1]]).T) - np.eye(16)
    assert np.abs(correlations).max() < 4 / np.sqrt(20_000)


@pytest.mark.parametrize("concentration", [0.05, 1, 100])
def test_alias_tables_reproduce_their_distributions(concentration):
    rng = np.random.default_rng(1)
    rows = [rng.dirichlet(np.full(size, concentration)) for size in [1, 2, 3, 7, 50] * 20]
    rows += [np.full(3, 1 / 3), np.array([0, 0.5, 0, 0.5])]
    starts = np.cumsum([0, *map(len, rows)])
    outcomes = np.concatenate([np.arange(len(row), dtype=float) for row in rows])
    table = build_alias_table(starts, np.concatenate(rows), outcomes)
    for row, row_table in zip(rows, np.split(table, starts[1:-1]), strict=True):
        thresholds = row_table[:, THRESHOLD].clip(0, 1)
        implied = np.bincount(row_table[:, PRIMARY].astype(int), thresholds, len(row))
        implied += np.bincount(row_table[:, ALIAS].astype(int), 1 - thresholds, len(row))
        np.testing.assert_allclose(implied / len(row), row, atol=1e-14)

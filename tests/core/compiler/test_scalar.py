"""Translated control flow against the Python interpreter, on random programs.

The output of the translator runs here on NumPy arrays, so that no program needs compiling.
"""

import random
import runpy

import numpy as np
import pytest

from sbr_core.compiler.scalar.program import Program
from sbr_core.compiler.scalar.runtime import CheckError
from sbr_core.compiler.scalar.values import Number, Record, Slot

NUMPY_LANES = {
    "where": np.where,
    "reduce_any": np.any,
    "reduce_max": np.max,
    "is_below": np.less,
    "fma": lambda factor, other, addend: factor * other + addend,
    "round_down": lambda number: np.floor(np.nan_to_num(number, posinf=0, neginf=0)).astype(int),
}
INPUTS = np.array([(x, y) for x in range(-2, 5) for y in range(-2, 5)])


class ProgramGenerator:
    """Generates functions on small integers that read only names that are certainly assigned."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loop_count = 0
        self.can_call = False

    def generate_number(self, names, depth=2):
        if not depth or self.random.random() < 0.3:
            return self.random.choice([*sorted(names), "1", "3", "self.bias"])
        a, b = (self.generate_number(names, depth - 1) for _ in range(2))
        condition = self.generate_condition(names, depth - 1)
        choices = [f"{a} + {b}", f"{a} - {b}", f"{a} % 4", f"min({a}, {b})", f"{a} or {b}"]
        choices += [f"{a} if {condition} else {b}", f"({condition}) + ({a} < {b})", f"abs({a})"]
        choices += [
            f"{a} // ({b} * self.bias) if {b} else 0",
            f"sum(k + {b} for k in range({a} % 3) if k != x)",
        ]
        choices += [f"helper(self, out, {a}, {b})"] * 2 * self.can_call
        return f"({self.random.choice(choices)})"

    def generate_condition(self, names, depth=1):
        a, b = (self.generate_number(names, depth) for _ in range(2))
        choices = [f"{a} < {b}", f"{a} != {b}", f"0 <= {a} < {b}", f"not {a}", f"{a} and {b} > 1"]
        return self.random.choice([*choices, "self.bias > 1", "self.bias < 1"])

    def generate_block(self, names, depth, is_in_loop):
        """Return the lines of a block, and the names assigned after it, or None if it exits."""
        lines = []
        for _ in range(self.random.randint(1, 4)):
            kind = self.random.choice(
                ["set", "set", "store"] + ["if", "if", "for", "while"] * bool(depth)
            )
            number = self.generate_number(names)
            if kind == "set":
                lines.append(f"{(name := self.random.choice('xyabc'))} = {number}")
                names = names | {name}
            elif kind == "store":
                lines.append(f"out.total = (out.total * 3 + {number}) % 1009")
            elif kind == "if":
                condition = self.generate_condition(names)
                body, first = self.generate_block(names, depth - 1, is_in_loop)
                other, second = self.generate_block(names, depth - 1, is_in_loop)
                if self.random.random() < 0.4:
                    other, second = [], names
                lines += [
                    f"if {condition}:",
                    *indent(body),
                    *["else:"] * bool(other),
                    *indent(other),
                ]
                if first is None and second is None:
                    return lines, None
                names = (first or second) & (second or first)
            else:
                self.loop_count += 1
                index = f"i{self.loop_count}"
                body = indent(self.generate_block(names | {index}, depth - 1, True)[0])
                if kind == "for":
                    start, step = self.generate_number(names, 1), self.random.choice([1, 2, -1])
                    lines += [f"for {index} in range({start} % 4, {number} % 4, {step}):", *body]
                else:
                    lines += [f"{index} = 0", f"while {index} < {number} % 4:", f"    {index} += 1"]
                    lines += body
        if depth < 3 and self.random.random() < 0.35:
            exits = [f"return {self.generate_number(names)}"] + ["break", "continue"] * is_in_loop
            return [*lines, self.random.choice(exits)], None
        return lines, names

    def generate_function(self, name, depth):
        lines, names = self.generate_block({"x", "y"}, depth, False)
        lines += [f"return {' + '.join(sorted(names))}"] if names else []
        return [f"def {name}(self, out, x, y):", *indent(lines)]

    def generate_module(self):
        lines = self.generate_function("helper", 1)
        self.can_call = True
        lines += self.generate_function("compute", 3)
        lines += ["def main(self, out, x, y):", "    out.result = compute(self, out, x, y)"]
        return "\n".join(lines) + "\n"


def indent(lines):
    return [f"    {line}" for line in lines]


class Memory:
    bias, total, result = 2, 0, 0


@pytest.mark.parametrize("seed", range(14, 30))
def test_a_random_program_gives_pythons_result_in_every_lane(seed, tmp_path):
    path = tmp_path / "generated.py"
    path.write_text(ProgramGenerator(seed).generate_module())
    main = runpy.run_path(str(path))["main"]
    expected = []
    for x, y in INPUTS.tolist():
        main(Memory, memory := Memory(), x, y)
        expected.append((memory.total, memory.result))

    program = Program(Memory)
    record = Record("out", {"total": Slot("total"), "result": Slot("result")}, is_writable=True)
    arguments = [record, Number("x", int), Number("y", int)]
    function = program.translate_method(
        main, "f(parameters, total, result, x, y)", arguments
    ).py_func
    function.__globals__.update(NUMPY_LANES)
    total, result = [np.zeros(len(INPUTS))], [np.zeros(len(INPUTS))]
    with np.errstate(all="ignore"):
        try:
            function(
                np.array(program.dependencies.get_parameters(Memory)), total, result, *INPUTS.T
            )
        except CheckError as error:
            pytest.fail(program.messages[error.args[0]])
    actual = np.column_stack(np.broadcast_arrays(total[0], result[0], INPUTS[:, 0])[:2])
    np.testing.assert_array_equal(actual, expected)

"""Translates statements, and inlines calls."""

import ast
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import FunctionType

from sbr_core.compiler.scalar.dependencies import Dependencies
from sbr_core.compiler.scalar.emitter import MIN_SKIPPED_COST, Emitter
from sbr_core.compiler.scalar.expressions import ExpressionTranslator
from sbr_core.compiler.scalar.frames import Frame, has_node
from sbr_core.compiler.scalar.values import (
    Array,
    Constant,
    Enumeration,
    GeneratorExpression,
    Number,
    Range,
    Value,
    Variable,
    build_literal,
    describe_value,
)

MAX_WHILE_ITERATIONS = 10**7
TRUE, FALSE = build_literal(True), build_literal(False)


class Translator(ExpressionTranslator):
    """The methods that translate statements return whether control can reach their end."""

    def __init__(self, emitter: Emitter, dependencies: Dependencies) -> None:
        super().__init__(emitter, dependencies)
        self._frames: list[Frame] = []
        self._call_count = 0
        self.result_check: Callable[[Value], Value] | None = None
        """Applied to each returned value of the outermost function, at its `return`."""

    def inline_call(
        self, function: FunctionType, arguments: list[Value], keywords: dict[str, Value]
    ) -> Value:
        emitter = self.emitter
        if any(frame.function is function and not frame.is_library for frame in self._frames):
            emitter.fail(f"{function.__name__} calls itself, and recursion cannot be compiled")
        self._call_count += 1
        frame = Frame(function, str(self._call_count))
        definition = frame.source.definition
        if not self._frames:
            emitter.location = frame.get_location(definition.lineno)
        bindings = self._bind_arguments(frame, arguments, keywords)
        outer_mask, outer_location = emitter.mask, emitter.location
        with self._enter_frame(frame):
            self._frames.append(frame)
            for name, value in bindings.items():
                self._bind_name(name, value)
            result = self._translate_function(definition)
            self._frames.pop()
        emitter.mask, emitter.location = outer_mask, outer_location
        return result

    def _bind_arguments(
        self, frame: Frame, arguments: list[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        function, name = frame.function, frame.function.__name__
        if function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            self.emitter.fail(f"{name} has *args or **kwargs, which cannot be compiled")
        signature = inspect.signature(function, annotation_format=Format.STRING)
        try:
            bound = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            self.emitter.fail(
                f"{name} is called with {len(arguments)} positional arguments: {error}"
            )
        if not frame.is_library and GeneratorExpression in map(type, bound.values()):
            self.emitter.fail("a comprehension can be passed only to sum, max, min, any or all")
        return {
            name: bound[name] if name in bound else self.wrap_object(parameter.default)
            for name, parameter in signature.parameters.items()
        }

    @contextmanager
    def _enter_frame(self, frame: Frame) -> Iterator[None]:
        outer_frame = getattr(self, "frame", frame)
        self.frame = frame
        yield
        self.frame = outer_frame

    def _translate_function(self, definition: ast.FunctionDef) -> Value:
        frame, (*body, last) = self.frame, definition.body
        if isinstance(last, ast.Return) and not any(has_node(node, ast.Return) for node in body):
            self._translate_block(body)
            self.locate(last)
            return self._evaluate_result(last.value)
        self.emitter.assign(frame.return_flag, FALSE, is_masked=False)
        reaches_end = self._translate_block(definition.body)
        if not reaches_end and frame.return_types == {True}:
            return self.emitter.load(frame.result_name)
        if not frame.is_library:
            self.emitter.location = frame.get_location(last.end_lineno or last.lineno)
        if True in frame.return_types:
            self.emitter.fail(f"{definition.name} returns a number on some paths, but not on all")
        return self._evaluate_result(None)

    def _evaluate_result(self, node: ast.expr | None) -> Value:
        value = self.evaluate(node) if node else Constant(None)
        if isinstance(value, GeneratorExpression):
            self.emitter.fail("a comprehension cannot be returned")
        return self.result_check(value) if self.result_check and len(self._frames) == 1 else value

    def _translate_block(self, statements: list[ast.stmt]) -> bool:
        for statement in statements:
            self.locate(statement)
            if not self._translate_statement(statement):
                return False
            self._deactivate_exited_lanes(statement)
        return True

    def _deactivate_exited_lanes(self, node: ast.stmt) -> None:
        """Narrow the mask by the lanes that a `return`, `break` or `continue` in `node` removed."""
        flags = [self.frame.return_flag] if has_node(node, ast.Return) else []
        if self.frame.loop_flags and has_node(node, ast.Break, ast.Continue):
            flags += self.frame.loop_flags[-1]
        if flags:
            self.emitter.narrow_mask(f"({' | '.join(flags)}) ^ True")

    def _translate_statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.If():
                return self._translate_if(node)
            case ast.For(orelse=[]):
                with self._open_loop(node), self._iterate(self.evaluate(node.iter)) as item:
                    self._translate_loop_body(node, item)
            case ast.While(orelse=[]):
                return self._translate_while(node)
            case ast.Return() | ast.Break() | ast.Continue():
                self._translate_exit(node)
                return False
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self._assign_target(target, value)
            case ast.AnnAssign(value=ast.expr() as value_node):
                self._assign_target(node.target, self.evaluate(value_node))
            case ast.AugAssign():
                self._translate_augmented_assignment(node)
            case ast.Assert():
                is_text = isinstance(node.msg, ast.Constant)
                detail = (
                    str(ast.literal_eval(node.msg)) if node.msg and is_text else "assert failed"
                )
                is_false = self.emitter.negate(self.evaluate_condition(node.test))
                self.emitter.check(is_false.code, detail)
            case ast.Expr():
                self.evaluate(node.value)
            case ast.Pass():
                pass
            case _:
                self.emitter.fail(
                    "this statement cannot be compiled; use assignments, if, for and while "
                    "(without else), break, continue, return and assert"
                )
        return True

    def _translate_exit(self, node: ast.Return | ast.Break | ast.Continue) -> None:
        frame = self.frame
        if isinstance(node, ast.Return):
            flag, value = frame.return_flag, self._evaluate_result(node.value)
            frame.return_types.add(has_value := value != Constant(None))
            if has_value:
                self.emitter.assign(frame.result_name, self.emitter.require_number(value))
        else:
            flag = frame.loop_flags[-1][isinstance(node, ast.Continue)]
        self.emitter.assign(flag, TRUE)

    def _translate_augmented_assignment(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            old = self.evaluate_number(node.target)
            new = self.apply_binary(node.op, old, self.evaluate_number(node.value))
            self._bind_name(node.target.id, new)
        else:
            address = self.get_address(node.target, is_write=True)
            old = self.emitter.compute(address, float)
            new = self.apply_binary(node.op, old, self.evaluate_number(node.value))
            self.emitter.store(address, new)

    def _assign_target(self, target: ast.expr, value: Value) -> None:
        if isinstance(value, GeneratorExpression):
            self.emitter.fail("a comprehension cannot be stored; declare a per-action variable")
        if isinstance(target, ast.Name):
            self._bind_name(target.id, value)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            address = self.get_address(target, is_write=True)
            self.emitter.store(address, self.emitter.require_number(value))
        else:
            for element, item in self._unpack(target, value):
                self._assign_target(element, item)

    def _unpack(self, target: ast.expr, value: Value) -> Iterator[tuple[ast.expr, Value]]:
        elements = target.elts if isinstance(target, ast.Tuple) else []
        if not isinstance(value, tuple) or len(value) != len(elements):
            self.emitter.fail(
                f"{describe_value(value)} cannot be unpacked to {ast.unparse(target)}"
            )
        return zip(elements, value, strict=True)

    def _bind_name(self, name: str, value: Value) -> None:
        frame, emitter = self.frame, self.emitter
        if frame.source.assignment_counts[name] == 1:
            self._declare(value)
            frame.bindings[name] = value
            return
        if not isinstance(value, Number):
            emitter.fail(f"{name} holds {describe_value(value)}, so it can be assigned only once")
        is_new = name not in frame.bindings
        code = f"local_{frame.prefix}_{name}"
        variable = frame.bindings.setdefault(name, Variable(code, emitter.mask))
        if not isinstance(variable, Variable):
            emitter.fail(f"the loop variable {name} cannot be assigned inside its loop")
        is_masked = name in frame.suspended_names or not (is_new or variable.mask == emitter.mask)
        emitter.assign(code, value, is_masked=is_masked)

    def _declare(self, value: Value) -> None:
        for item in value if isinstance(value, tuple) else ():
            self._declare(item)
        for number in (value.start, value.stop) if isinstance(value, Range) else (value,):
            if isinstance(number, Number):
                self.emitter.declare(number)

    def _translate_if(self, node: ast.If) -> bool:
        frame, emitter = self.frame, self.emitter
        condition = self.evaluate_condition(node.test)
        if condition.constant is not None:
            return self._translate_block(node.body if condition.constant else node.orelse)
        before, suspended_names = frame.bindings, frame.suspended_names
        outcomes = []
        for is_else, block in enumerate([node.body, node.orelse]):
            frame.bindings, reaches_end = dict(before), True
            if block:
                with emitter.branch(emitter.negate(condition) if is_else else condition):
                    reaches_end = self._translate_block(block)
            if reaches_end:
                outcomes.append(frame.bindings)
                frame.suspended_names |= frame.bindings.keys() - before.keys()
        frame.suspended_names = suspended_names
        frame.bindings = {
            name: replace(value, mask=emitter.mask) if isinstance(value, Variable) else value
            for name, value in (outcomes[0] if outcomes else {}).items()
            if name in outcomes[-1]
        } | before
        return bool(outcomes)

    @contextmanager
    def _open_loop(self, node: ast.For | ast.While) -> Iterator[None]:
        """Create the flags of the loop `node`, and then unbind the names that it introduced."""
        frame, before = self.frame, dict(self.frame.bindings)
        name = f"{frame.prefix}_{node.lineno}"
        frame.loop_flags.append((f"broken_{name}", f"continued_{name}"))
        if has_node(node, ast.Break, ast.Continue):
            for flag in frame.loop_flags[-1]:
                self.emitter.assign(flag, FALSE, is_masked=False)
        yield
        frame.loop_flags.pop()
        frame.bindings = before

    def _start_iteration(self, node: ast.For | ast.While) -> None:
        if has_node(node, ast.Continue):
            self.emitter.assign(self.frame.loop_flags[-1][1], FALSE, is_masked=False)
        self._deactivate_exited_lanes(node)

    def _translate_loop_body(self, node: ast.For, get_item: Callable[[], Value]) -> None:
        self._start_iteration(node)
        self._bind_loop_variable(node.target, get_item())
        self._translate_block(node.body)

    def _bind_loop_variable(self, target: ast.expr, value: Value) -> None:
        if not isinstance(target, ast.Name):
            for element, item in self._unpack(target, value):
                self._bind_loop_variable(element, item)
        elif target.id in self.frame.bindings and target.id != "_":
            self.emitter.fail(f"the loop variable {target.id} is already in use; rename it")
        else:
            self.frame.bindings[target.id] = value

    def _translate_while(self, node: ast.While) -> bool:
        emitter = self.emitter
        counter, is_running = emitter.create_name(), f"running_{self.frame.prefix}_{node.lineno}"
        emitter.cost += MIN_SKIPPED_COST
        emitter.assign(is_running, TRUE, is_masked=False)
        header = f"for {counter} in range({MAX_WHILE_ITERATIONS + 1}):"
        with self._open_loop(node), emitter.indent(header):
            emitter.narrow_mask(is_running)
            self._start_iteration(node)
            condition = self.evaluate_condition(node.test)
            emitter.narrow_mask(condition.code)
            emitter.emit(f"{is_running} = {emitter.mask}")
            with emitter.indent(f"if not reduce_any({is_running}):"):
                emitter.emit("break")
            detail = f"a while loop ran for more than {MAX_WHILE_ITERATIONS:,} iterations"
            emitter.check(f"{counter} == {MAX_WHILE_ITERATIONS}", detail)
            self._translate_block(node.body)
        return not condition.constant or has_node(node, ast.Break)

    @contextmanager
    def _iterate(self, iterable: Value) -> Iterator[Callable[[], Value]]:
        """Emit the block in a loop over `iterable`. Yield a function that evaluates the item."""
        emitter = self.emitter
        if isinstance(iterable, Range):
            with self._iterate_range(iterable) as index:
                yield lambda: index
        elif isinstance(iterable, Array | Enumeration):
            array = iterable if isinstance(iterable, Array) else iterable.array
            with self._iterate_range(Range(build_literal(0), array.length, 1)) as index:
                entry = emitter.compute(emitter.get_address(array, index), float)
                yield lambda: entry if iterable is array else (index, entry)
        elif isinstance(iterable, GeneratorExpression) and len(iterable.node.generators) == 1:
            with self._enter_frame(iterable.frame):
                source = self.evaluate(iterable.node.generators[0].iter)
            with self._iterate(source) as get_item:
                yield lambda: self._evaluate_element(iterable, get_item())
        else:
            emitter.fail(
                f"expected a range, an array or a comprehension with one for, "
                f"not {describe_value(iterable)}"
            )

    def _evaluate_element(self, expression: GeneratorExpression, item: Value) -> Value:
        """Return the element of `expression` for `item`, and apply its filters to the mask."""
        (clause,) = expression.node.generators
        names = {node.id for node in ast.walk(clause.target) if isinstance(node, ast.Name)}
        bindings = expression.frame.bindings
        visible = {name: value for name, value in bindings.items() if name not in names}
        with self._enter_frame(replace(expression.frame, bindings=visible)):
            self._bind_loop_variable(clause.target, item)
            for condition in clause.ifs:
                self.emitter.narrow_mask(self.evaluate_condition(condition).code)
            return self.evaluate(expression.node.elt)

    @contextmanager
    def _iterate_range(self, bounds: Range) -> Iterator[Number]:
        emitter, start, stop = self.emitter, bounds.start, bounds.stop
        sign = 1 if bounds.step > 0 else -1
        emitter.cost += MIN_SKIPPED_COST
        span = emitter.compute(f"{sign} * ({stop.code} - {start.code})", int, start, stop)
        # Inactive lanes can hold any bounds.
        limit = f"reduce_max({emitter.merge_lanes(span.code, '0')})"
        offset = emitter.create_name()
        with emitter.indent(f"for {offset} in range(0, {limit}, {abs(bounds.step)}):"):
            index = emitter.compute(f"{start.code} + {sign} * {offset}", int, start)
            if not span.is_uniform:
                emitter.narrow_mask(f"is_below({offset}, {span.code})")
            is_index = sign > 0 and start.constant is not None and start.constant >= 0
            yield replace(index, index_bound=stop.code if is_index else None)

"""Evaluating the constants and unrolling the loops of OpenQASM 3, which Qiskit does not import."""

import dataclasses
import math
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from openqasm3 import ast

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.states.from_qiskit import MAX_GATES

DISCARDED_BIT = "discarded_bit_"  # the target of a measurement that names none

_Values = ChainMap[str, float | None]  # None hides an outer name
_BUILT_IN = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau, "euler": math.e}
_LITERALS = (ast.IntegerLiteral, ast.FloatLiteral, ast.BooleanLiteral)
_WHOLE = (ast.IntType, ast.UintType, ast.BoolType)
_NUMERIC = (*_WHOLE, ast.FloatType, ast.AngleType)
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"%": math.fmod, "**": math.pow, "==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "floor")},
    **{"arcsin": math.asin, "arccos": math.acos, "arctan": math.atan, "ceiling": math.ceil},
}


def unrolled(statements: Sequence[Any]) -> list[Any]:
    """The statements without numeric variables, `for` loops, boxes and pragmas."""
    return list(_unrolled(statements, ChainMap(dict(_BUILT_IN)), _Allowance()))


class _Allowance:
    """Counts statements and turns of loops, since a short file can ask for any number."""

    def __init__(self) -> None:
        self._left = MAX_GATES

    def take(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise TooLargeError(f"its loops unroll to over the limit of {MAX_GATES:,} statements")


def _unrolled(statements: Sequence[Any], values: _Values, allowance: _Allowance) -> Iterator[Any]:
    for node in statements:
        match node:
            case ast.ConstantDeclaration() | ast.ClassicalDeclaration() if isinstance(
                node.type, _NUMERIC
            ):
                is_whole = isinstance(node.type, _WHOLE)
                given = node.init_expression
                value = _number(given, values, is_angle=not is_whole) if given else 0
                values[node.identifier.name] = int(value) if is_whole else float(value)
            case ast.ClassicalAssignment(lvalue=ast.Identifier(name=name)) if name in values:
                _assign(node, name, values)
            case ast.ForInLoop():
                turns = _turns(node.set_declaration, values)
                allowance.take(len(turns) * max(1, len(node.block)))
                for turn in turns:
                    value = turn if isinstance(node.type, _WHOLE) else float(turn)
                    inner = values.new_child({node.identifier.name: value})
                    yield from _unrolled(node.block, inner, allowance)
            case ast.BranchingStatement() if isinstance(
                condition := _folded(node.condition, values), _LITERALS
            ):
                block = node.if_block if condition.value else node.else_block
                yield from _unrolled(block, values.new_child(), allowance)
            case ast.Box():
                yield from _unrolled(node.body, values.new_child(), allowance)
            case ast.Pragma():
                if node.command.split()[:2] in (["braket", "noise"], ["braket", "unitary"]):
                    raise InputError(f"it has `{node.command[:40]}`, and must only apply gates")
            case ast.QuantumGateDefinition():
                inner = values.new_child(
                    dict.fromkeys(n.name for n in node.arguments + node.qubits)
                )
                yield _changed(node, body=list(_unrolled(node.body, inner, allowance)))
            case ast.QuantumGate():
                angles = _folded([node.arguments, node.modifiers], values, is_angle=True)
                qubits = _folded(node.qubits, values)
                yield _changed(node, arguments=angles[0], modifiers=angles[1], qubits=qubits)
            case ast.QuantumMeasurementStatement(target=None):
                yield _changed(_folded(node, values), target=ast.Identifier(DISCARDED_BIT))
            case _:
                yield _folded(node, values, is_angle=isinstance(node, ast.QuantumPhase))


def _assign(node: Any, name: str, values: _Values) -> None:
    scope, value = next(scope for scope in values.maps if name in scope), node.rvalue
    if node.op.name != "=":
        value = ast.BinaryExpression(ast.BinaryOperator[node.op.name[:-1]], node.lvalue, value)
    is_whole = isinstance(scope[name], int)
    scope[name] = (int if is_whole else float)(_number(value, values, is_angle=not is_whole))


def _turns(declaration: Any, values: _Values) -> Sequence[float]:
    if isinstance(declaration, ast.DiscreteSet):
        return [_number(value, values) for value in declaration.values]
    if not (isinstance(declaration, ast.RangeDefinition) and declaration.start and declaration.end):
        raise InputError("a loop must run over a range or a set of constants")
    step = _number(declaration.step, values) if declaration.step else 1
    last = _number(declaration.end, values)  # a range includes it
    return range(_number(declaration.start, values), last + (1 if step > 0 else -1), step)


def _number(node: Any, values: _Values, is_angle: bool = False) -> Any:
    if not isinstance(folded := _folded(node, values, is_angle), _LITERALS):
        raise InputError("a variable or a loop depends on something that is no constant")
    return folded.value


def _folded(node: Any, values: _Values, is_angle: bool = False) -> Any:
    """A copy of the node, with a literal for each expression of known values."""
    if isinstance(node, list):
        return [_folded(item, values, is_angle) for item in node]
    if isinstance(node, ast.Identifier):
        value = values.get(node.name)
        return node if value is None else _literal(value)
    if not isinstance(node, ast.QASMNode) or isinstance(node, _LITERALS):
        return node
    fields = (field.name for field in dataclasses.fields(node) if field.init)
    node = _changed(node, **{f: _folded(getattr(node, f), values, is_angle) for f in fields})
    match node:
        case ast.UnaryExpression() if node.op.name == "-" and (known := _known(node.expression)):
            return _literal(-known[0])
        case ast.FunctionCall() if node.name.name in _FUNCTIONS and (
            known := _known(*node.arguments)
        ):
            return _literal(_FUNCTIONS[node.name.name](*known))
        case ast.Cast() if isinstance(node.type, _NUMERIC) and (known := _known(node.argument)):
            return _literal((int if isinstance(node.type, _WHOLE) else float)(known[0]))
        case ast.BinaryExpression() if known := _known(node.lhs, node.rhs):
            if node.op.name in _OPERATORS:
                return _literal(_binary(node.op.name, known[0], known[1], is_angle))
    return node


def _binary(symbol: str, left: float, right: float, is_angle: bool) -> float:
    value = _OPERATORS[symbol](left, right)
    if not (isinstance(left, int) and isinstance(right, int)):
        return value
    if is_angle and value % 1:  # the standard rounds, and some tools do not
        raise InputError(
            f"in an angle, {left}{symbol}{right} of whole numbers could be {int(value)} or "
            f"{value:.4g}. Write {left}.0{symbol}{right} for the latter"
        )
    return int(float(value))  # which overflows before it can grow without bound


def _known(*nodes: Any) -> list[float]:
    """The nodes' values if all are literals, and else an empty list."""
    return [node.value for node in nodes] if all(isinstance(n, _LITERALS) for n in nodes) else []


def _literal(value: float) -> Any:
    return ast.IntegerLiteral(value) if isinstance(value, int) else ast.FloatLiteral(value)


def _changed(node: Any, **fields: Any) -> Any:
    copy = dataclasses.replace(node, **fields)
    copy.span = node.span  # for the line in an error
    return copy

"""Read SMT-LIB scripts in the logic QF_NRA."""

import re
from collections.abc import Generator, Iterable
from functools import reduce
from itertools import combinations, pairwise
from typing import NamedTuple, TypeAlias

from flint import fmpq, fmpz

from polysys.deadline import NEVER, Deadline
from polysys.errors import SmtLibError, TooLarge
from polysys.polynomial import Polynomial, Sum, polynomial, product, total, variable
from polysys.sexpressions import Expression, Group, Word, parse
from polysys.system import RELATIONS, All, AnyOf, Constraint, Formula, Relation, System

MAX_CALL_DEPTH = 100
_NUMBER = re.compile(r"(-?[0-9]+)(?:\.([0-9]*))?")
_IGNORED = {"set-info", "set-option", "set-logic", "get-model", "get-value", "get-info", "get-option", "echo"}
_IGNORED |= {"get-assertions", "get-assignment", "get-proof", "get-unsat-core"}
# The fewest and the most arguments of each operator.
_ARITHMETIC = {"+": (1, None), "-": (1, None), "*": (1, None), "/": (2, None), "^": (2, 2), "to_real": (1, 1)}
_LOGIC = {"not": (1, 1), "and": (0, None), "or": (0, None), "=>": (2, None), "xor": (2, None)}
_ARITIES = _ARITHMETIC | _LOGIC | dict.fromkeys(("<", "<=", ">", ">=", "=", "distinct"), (2, None)) | {"ite": (3, 3)}


class _Truth(NamedTuple):
    """A formula beside its negation, so that `not` costs nothing."""

    holds: Formula
    fails: Formula


class _Macro(NamedTuple):
    parameters: list[str]
    body: Expression


_Term: TypeAlias = Polynomial | _Truth
_Scope: TypeAlias = dict[str, list[_Term]]
_Steps: TypeAlias = Generator[tuple[Expression, _Scope], _Term, _Term]


def read_smtlib(text: str, deadline: Deadline = NEVER) -> System:
    """The assertions of a script with at most one check-sat. Raises SmtLibError, which names the line."""
    return _Reader(deadline).read(text)


class _Reader:
    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._names: dict[str, _Term | _Macro] = {"true": _conjunction([]), "false": _disjunction([])}
        self._variables: list[str] = []
        self._formulas: list[Formula] = []
        self._built: dict[tuple[object, ...], _Term] = {}
        self._calls = 0

    def read(self, text: str) -> System:
        asked = False
        for command in parse(text, self._deadline):
            if not (isinstance(command, Group) and command.items and isinstance(command.items[0], Word)):
                found = f", but found {_quoted(command.text)}" if isinstance(command, Word) else ""
                raise SmtLibError(command.line, f"expected a command such as (assert ...){found}")
            name = command.items[0].text
            if name == "exit":
                break
            if asked and name not in _IGNORED:
                raise SmtLibError(command.line, f"{_quoted(name)} follows check-sat; put one question in each file")
            if name == "check-sat" and len(command.items) == 1:
                asked = True
            elif name not in _IGNORED:
                self._run(name, command.items[1:], command.line)
        last_line = text.rstrip().count("\n") + 1
        if not asked and not self._formulas:
            raise SmtLibError(last_line, "the file ends with no assert and no check-sat")
        try:
            return System(self._formulas, self._variables)
        except TooLarge as error:
            raise SmtLibError(last_line, str(error)) from None

    def _run(self, command: str, arguments: list[Expression], line: int) -> None:
        match command, arguments:
            case "assert", [body]:
                self._formulas.append(_truths([self._term(body)], "assert", line)[0].holds)
            case ("declare-const", [Word() as name, sort]) | ("declare-fun", [Word() as name, Group(_, []), sort]):
                if not (isinstance(sort, Word) and sort.text == "Real"):
                    raise SmtLibError(line, f"{_quoted(name.text)} is not of sort Real, the only one read")
                self._define(name, variable(_symbol(name)))
                self._variables.append(_symbol(name))
            case ("define-const", [Word() as name, _, body]) | ("define-fun", [Word() as name, Group(_, []), _, body]):
                self._define(name, self._term(body))
            case "define-fun", [Word() as name, Group(_, parameters), _, body]:
                self._define(name, _Macro([parameter for parameter, _ in _pairs(parameters)], body))
            case "declare-fun", _:
                raise SmtLibError(line, "expected (declare-fun NAME () Real)")
            case (("assert" | "check-sat" | "declare-const" | "define-const" | "define-fun"), _):
                raise SmtLibError(line, f"{command} has the wrong arguments; look for a misplaced bracket")
            case _:
                raise SmtLibError(line, f"the command {_quoted(command)} is not supported")

    def _define(self, name: Word, meaning: _Term | _Macro) -> None:
        if _symbol(name) in self._names:
            raise SmtLibError(name.line, f"{_quoted(name.text)} is already declared")
        self._names[_symbol(name)] = meaning

    def _term(self, expression: Expression) -> _Term:
        """Run `_steps` on a stack of our own, since terms nest deeper than Python's calls may."""
        stack = [(self._steps(expression, {}), expression.line)]
        value = None
        while True:
            self._deadline.check()
            steps, line = stack[-1]
            try:
                inner, scope = next(steps) if value is None else steps.send(value)
            except StopIteration as finished:
                stack.pop()
                value = finished.value
                if not stack:
                    return value
            except TooLarge as error:
                raise SmtLibError(line, str(error)) from None
            else:
                stack.append((self._steps(inner, scope), inner.line))
                value = None

    def _steps(self, expression: Expression, scope: _Scope) -> _Steps:
        """Yield each subterm, to be sent its value."""
        match expression:
            case Word():
                return self._word(expression, scope)
            case Group(_, [Word(_, "let"), Group(_, bindings), body]):
                bound = {}
                for name, term in _pairs(bindings):
                    bound[name] = yield term, scope
                for name, value in bound.items():
                    scope.setdefault(name, []).append(value)
                value = yield body, scope
                for name in bound:
                    scope[name].pop()
                return value
            case Group(_, [Word(_, "!"), body, *attributes]):
                value = yield body, scope
                for keyword, label in pairwise(attributes):
                    if isinstance(keyword, Word) and keyword.text == ":named" and isinstance(label, Word):
                        self._define(label, value)
                return value
            case Group(line, [Word() as head, *operands]):
                name, macro = _symbol(head), self._names.get(_symbol(head))
                if name not in _ARITIES and not isinstance(macro, _Macro):
                    raise SmtLibError(line, f"{_quoted(name)} is not an operator of QF_NRA, or is malformed")
                fewest, most = (len(macro.parameters),) * 2 if isinstance(macro, _Macro) else _ARITIES[name]
                if not fewest <= len(operands) <= (most or len(operands)):
                    raise SmtLibError(line, f"{_quoted(name)} cannot take {len(operands)} argument(s)")
                arguments = []
                for operand in operands:
                    arguments.append((yield operand, scope))
                key = (name, *arguments)
                if key in self._built:
                    return self._built[key]
                if isinstance(macro, _Macro):
                    self._calls += 1
                    if self._calls > MAX_CALL_DEPTH:
                        raise SmtLibError(line, f"{_quoted(name)} is recursive, or nests over {MAX_CALL_DEPTH} calls")
                    value = yield macro.body, {p: [a] for p, a in zip(macro.parameters, arguments, strict=True)}
                    self._calls -= 1
                else:
                    value = self._apply(name, arguments, line)
                return self._built.setdefault(key, value)
        raise SmtLibError(expression.line, "expected an operator after '('")

    def _word(self, word: Word, scope: _Scope) -> _Term:
        name = _symbol(word)
        if number := _NUMBER.fullmatch(word.text):
            decimals = number[2] or ""
            value = fmpq(fmpz(number[1] + decimals), fmpz(10) ** len(decimals))
            return self._built.setdefault((word.text,), polynomial(value))
        meaning = scope[name][-1] if scope.get(name) else self._names.get(name)
        if isinstance(meaning, _Macro):
            raise SmtLibError(word.line, f"{_quoted(name)} needs arguments")
        if meaning is None:
            complaint = "not a number such as 12 or 0.5" if name[:1].isdigit() else "not declared"
            raise SmtLibError(word.line, f"{_quoted(name)} is {complaint}")
        return meaning

    def _apply(self, operator: str, arguments: list[_Term], line: int) -> _Term:
        if operator in _ARITHMETIC:
            return _arithmetic(operator, _reals(arguments, operator, line), line)
        if operator in _LOGIC:
            return _logic(operator, _truths(arguments, operator, line))
        if operator == "ite":
            return self._choice(_truths(arguments[:1], operator, line)[0], arguments[1:], line)
        pairs = combinations if operator == "distinct" else lambda items, _: pairwise(items)
        if operator in ("=", "distinct") and isinstance(arguments[0], _Truth):
            differences = [_differ(*pair) for pair in pairs(_truths(arguments, operator, line), 2)]
            return _conjunction(differences if operator == "distinct" else map(_negation, differences))
        relation = RELATIONS.get(operator, Relation.NE)
        return _conjunction(_sign(a - b, relation) for a, b in pairs(_reals(arguments, operator, line), 2))

    def _choice(self, condition: _Truth, branches: list[_Term], line: int) -> _Term:
        if isinstance(branches[0], _Truth):
            yes, no = _truths(branches, "ite", line)
            return _disjunction([_conjunction([condition, yes]), _conjunction([_negation(condition), no])])
        # No symbol of a script can hold a bar, so this name is free.
        chosen = variable(f"ite|{len(self._variables)}")
        self._variables.append(chosen.name)
        cases = zip(condition, _reals(branches, "ite", line), strict=True)
        self._formulas.append(AnyOf(All([case, Constraint(chosen - value, Relation.EQ)]) for case, value in cases))
        return chosen


def _arithmetic(operator: str, arguments: list[Polynomial], line: int) -> Polynomial:
    first, *rest = arguments
    if operator == "-":
        return first - total(rest) if rest else -first
    if operator not in ("/", "^"):
        return product(arguments) if operator == "*" else total(arguments)
    numbers = [part.offset for part in rest if isinstance(part, Sum) and not part.parts]
    if operator == "^":
        if not numbers or numbers[0].q != 1 or numbers[0] < 0:
            raise SmtLibError(line, "an exponent must be a whole number, at least 0")
        return first ** int(numbers[0].p)
    if len(numbers) < len(rest) or not all(numbers):
        raise SmtLibError(line, "only division by a nonzero number is read; multiply through by the divisor")
    return product([first, *(1 / number for number in numbers)])


def _logic(operator: str, arguments: list[_Truth]) -> _Truth:
    if operator == "not":
        return _negation(arguments[0])
    if operator == "=>":
        return _disjunction([*map(_negation, arguments[:-1]), arguments[-1]])
    if operator == "xor":
        return reduce(_differ, arguments)
    return _conjunction(arguments) if operator == "and" else _disjunction(arguments)


def _sign(difference: Polynomial, relation: Relation) -> _Truth:
    return _Truth(Constraint(difference, relation), Constraint(difference, ~relation))


def _negation(truth: _Truth) -> _Truth:
    return _Truth(truth.fails, truth.holds)


def _conjunction(truths: Iterable[_Truth]) -> _Truth:
    parts = list(truths)
    if len(parts) == 1:
        return parts[0]
    return _Truth(All(part.holds for part in parts), AnyOf(part.fails for part in parts))


def _disjunction(truths: Iterable[_Truth]) -> _Truth:
    return _negation(_conjunction(map(_negation, truths)))


def _differ(first: _Truth, second: _Truth) -> _Truth:
    return _disjunction([_conjunction([first, _negation(second)]), _conjunction([_negation(first), second])])


def _reals(terms: list[_Term], operator: str, line: int) -> list[Polynomial]:
    reals = [term for term in terms if isinstance(term, Polynomial)]
    if len(reals) < len(terms):
        raise SmtLibError(line, f"'{operator}' needs a real term where it has a Boolean one")
    return reals


def _truths(terms: list[_Term], operator: str, line: int) -> list[_Truth]:
    truths = [term for term in terms if isinstance(term, _Truth)]
    if len(truths) < len(terms):
        raise SmtLibError(line, f"'{operator}' needs a Boolean term where it has a real one")
    return truths


def _pairs(items: list[Expression]) -> list[tuple[str, Expression]]:
    pairs: dict[str, Expression] = {}
    for item in items:
        match item:
            case Group(_, [Word() as name, second]) if _symbol(name) not in pairs:
                pairs[_symbol(name)] = second
            case _:
                raise SmtLibError(item.line, "expected a new name and its term or sort, in brackets")
    return list(pairs.items())


def _symbol(word: Word) -> str:
    return word.text.strip("|")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")

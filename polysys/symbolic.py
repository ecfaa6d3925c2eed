"""Systems from and to sympy, and to LaTeX."""

from collections.abc import Iterable

import sympy
from flint import fmpq

from polysys.denominators import clear_denominator
from polysys.errors import TooLarge
from polysys.polynomial import Polynomial, Product, Sum, Variable, polynomial, product, total, variable
from polysys.system import RELATIONS, All, AnyOf, Constraint, Formula, System, constraint

MAX_WRITTEN_OPERANDS = 20_000
_SYMBOLS = {relation: "==" if symbol == "=" else symbol for symbol, relation in RELATIONS.items()}


def from_sympy(conditions: Iterable[sympy.Basic]) -> System:
    """Read relations between rational functions, joined by And, Or and Not. Denominators must not vanish."""
    conditions = list(conditions)
    for condition in conditions:
        if not isinstance(condition, sympy.logic.boolalg.Boolean):
            raise TypeError(f"expected a sympy relation, such as Eq(x, 1) or x < 1, but got {condition!r}")
    names = sorted({symbol.name for condition in conditions for symbol in condition.free_symbols})
    return System([_formula(sympy.to_nnf(condition, simplify=False)) for condition in conditions], names)


def _formula(condition: sympy.Basic) -> Formula:
    if isinstance(condition, sympy.And) or condition is sympy.true:
        return All(map(_formula, condition.args))
    if isinstance(condition, sympy.Or) or condition is sympy.false:
        return AnyOf(map(_formula, condition.args))
    if not isinstance(condition, sympy.Rel):
        raise ValueError(f"{condition} is not a relation")
    relation = "=" if condition.rel_op == "==" else condition.rel_op
    sides = condition.lhs, condition.rhs
    # Read before subtracting, which could cancel a denominator and so forget where it vanishes.
    poles = [power.base for side in sides for power in side.atoms(sympy.Pow) if power.exp.is_negative]
    if not poles:
        return constraint(_polynomial(sides[0]), relation, _polynomial(sides[1]))
    defined = [constraint(_polynomial(pole.as_numer_denom()[0]), "!=") for pole in poles]
    numerator, denominator = map(_polynomial, (sides[0] - sides[1]).as_numer_denom())
    return All([clear_denominator(numerator, denominator, relation), *defined])


def _polynomial(expression: sympy.Expr) -> Polynomial:
    if expression.is_Rational:
        return polynomial(fmpq(expression.p, expression.q))
    if expression.is_Symbol:
        return variable(expression.name)
    if expression.is_Add or expression.is_Mul:
        return (total if expression.is_Add else product)(map(_polynomial, expression.args))
    if expression.is_Pow and expression.exp.is_Integer:
        return _polynomial(expression.base) ** int(expression.exp)
    advice = "; write it as a Rational" if expression.is_Float else ""
    raise ValueError(f"{expression} is not a polynomial over the rationals{advice}")


def to_sympy(system: System) -> list[sympy.Basic]:
    """One condition for each top-level formula, with products left unexpanded."""
    sizes: dict[Polynomial, int] = {}
    for node in system.circuit.nodes:
        sizes[node] = min(sum(sizes[part] for part in node.parts) or 1, MAX_WRITTEN_OPERANDS + 1)
    written: dict[Formula, int] = {}
    for part in system.subformulas:
        written[part] = (
            sizes[part.polynomial] if isinstance(part, Constraint) else sum(map(written.__getitem__, part.parts))
        )
    if written[system.formula] > MAX_WRITTEN_OPERANDS:
        raise TooLarge(f"written out, the system has over {MAX_WRITTEN_OPERANDS:,} operands; use SMT-LIB")

    expressions: dict[Polynomial, sympy.Expr] = {}
    for node in system.circuit.nodes:
        parts = [expressions[part] for part in node.parts]
        if isinstance(node, Sum):
            terms = (_rational(number) * part for number, part in zip(node.coefficients, parts, strict=True))
            expressions[node] = sympy.Add(_rational(node.offset), *terms)
        elif isinstance(node, Product):
            expressions[node] = sympy.Mul(*map(sympy.Pow, parts, node.exponents))
        elif isinstance(node, Variable):
            expressions[node] = sympy.Symbol(node.name)

    def condition(formula: Formula) -> sympy.Basic:
        if isinstance(formula, Constraint):
            return sympy.Rel(expressions[formula.polynomial], 0, _SYMBOLS[formula.relation])
        return (sympy.And if isinstance(formula, All) else sympy.Or)(*map(condition, formula.parts))

    return [condition(part) for part in system.formula.parts]


def _rational(number: fmpq) -> sympy.Rational:
    return sympy.Rational(int(number.p), int(number.q))


def to_latex(system: System) -> str:
    """A `gather*` environment with one line for each top-level formula."""
    names = {sympy.Symbol(name): _typeset(name) for name in system.variables}
    lines = [sympy.latex(condition, symbol_names=names) for condition in to_sympy(system)]
    return "\\begin{gather*}\n" + " \\\\\n".join(lines) + "\n\\end{gather*}\n"


def _typeset(name: str) -> str:
    """A name is never read as markup: apart from subscripts, other characters are given by their codes."""
    if name.isascii() and name.isidentifier():
        return sympy.latex(sympy.Symbol(name))
    return "\\texttt{" + "".join(c if c.isalnum() else f"\\symbol{{{ord(c)}}}" for c in name) + "}"

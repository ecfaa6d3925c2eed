"""Caps and boxes as regions of the minors' space, and the range of r = p'Gp / |p|^2 on a region."""

from flint import arb, arb_mat

from wlra_referee.linalg import (
    ONE,
    ZERO,
    Vector,
    column,
    dot,
    largest,
    norm1,
    root,
    smallest,
    squared_length,
    total,
)
from wlra_referee.subspaces.ratios import Ratios


class Region:
    """`reach` holds near, far and sway for each entry of Bp, and `edges` is the transpose of a box's J_1."""

    def __init__(
        self, ratios: Ratios, c: Vector, sine: arb, shortest: arb, reach: list[Vector], edges: arb_mat | None = None
    ) -> None:
        self.ratios, self.c, self.sine, self.shortest, self.edges = ratios, column(c), sine, shortest, edges
        self.Bc = (ratios.B * self.c).entries()
        self.least = [_square(largest(near - sway, ZERO)) for near, _, sway in reach]
        self.most = [_square(far + sway) for _, far, sway in reach]
        self.sigma = sine * root(1 - sine * sine) if 10 * sine < 7 else ONE / 2


def _square(number: arb) -> arb:
    return number * number


def cap(ratios: Ratios, sine: arb) -> Region:
    cosine = root(1 - sine * sine)
    reach = [[abs(row[0]) * cosine, abs(row[0]), sine * root(squared_length(row[1:]))] for row in ratios.B.tolist()]
    return Region(ratios, [ONE] + [ZERO] * (ratios.size - 1), sine, ONE, reach)


def box(ratios: Ratios, J: arb_mat) -> Region:
    first, *others = J.transpose().tolist()
    length, edges = root(squared_length(first)), arb_mat(others)
    c = [entry / length for entry in first]
    along = edges * column(c)
    across = edges - along * column(c).transpose()
    R = root(norm1((across * across.transpose()).entries()))
    omega = largest(length - norm1(along.entries()), ZERO)
    nearest = [largest(abs(row[0]) - norm1(row[1:]), ZERO) for row in J.tolist()]
    shortest = largest(omega, ONE, root(squared_length(nearest)))
    sine = smallest(R / largest(root(R * R + omega * omega), shortest), ONE)
    reach = [[abs(row[0]), abs(row[0]), norm1(row[1:])] for row in (ratios.B * J).tolist()]
    return Region(ratios, c, sine, shortest, reach, edges)


class Denominator:
    """How r varies over the region, for G = B' diag(g) B with g >= 0."""

    def __init__(self, region: Region, g: Vector) -> None:
        self._region, self._g, delta = region, g, region.ratios.delta
        self.bottom, self.top = (1 - delta) * smallest(*g), (1 + delta) * largest(*g)
        pulled = [weight * entry for weight, entry in zip(g, region.Bc, strict=True)]
        self.q0 = dot(pulled, region.Bc)
        self.e = region.ratios.Bt * column(pulled) - region.c * self.q0
        length = root(squared_length(self.e.entries()))
        self.swing, self._tilt = length * region.sine, length * region.sigma
        if region.edges is not None:
            on_box = norm1((region.edges * self.e).entries()) / region.shortest
            self.swing, self._tilt = smallest(self.swing, on_box), smallest(self._tilt, on_box)

    def highest(self, threshold: arb) -> arb:
        return self._above(self._g, self.q0, self.top, threshold)

    def lowest(self, threshold: arb) -> arb:
        return -self._above([-weight for weight in self._g], -self.q0, -self.bottom, -threshold)

    def _above(self, g: Vector, q0: arb, top: arb, tau: arb) -> arb:
        region = self._region
        by_angle = q0 + 2 * self._tilt + _square(region.sine) * (top - q0)
        ranges = zip((weight - tau for weight in g), region.least, region.most, strict=True)
        excess = total(largest(lead * least, lead * most) for lead, least, most in ranges)
        by_range = tau + abs(tau) * region.ratios.delta + largest(excess, ZERO) / _square(region.shortest)
        return smallest(top, by_angle, by_range)

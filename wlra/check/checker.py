"""Walks a proof, and grants its bound."""

import math
from collections.abc import Iterator
from typing import NamedTuple, assert_never
from weakref import WeakKeyDictionary

import numpy as np

from wlra.check.arithmetic.ball import Ball
from wlra.check.arithmetic.enclosure import Arithmetic
from wlra.check.instance import Instance, floats, require, selection
from wlra.check.steps import kernel, tree
from wlra.check.steps.blocks import blocks_bound
from wlra.check.steps.caps import Cap, caps_bound
from wlra.check.steps.simplex import simplex_bound
from wlra.check.steps.spectral import spectral_bound
from wlra.errors import InvalidCertificate
from wlra.model.proof import (
    Best,
    Blocks,
    Caps,
    Group,
    Kernel,
    Lowered,
    Parts,
    Proof,
    Simplex,
    Spectral,
    Transposed,
    Tree,
)


class _Reduction(NamedTuple):
    instance: Instance
    other_groups: tuple[Group, ...]
    kernel: Instance
    offset: float


class Checker:
    """Remembers what it has granted, so that a solve checks each step once."""

    def __init__(
        self, arithmetic: Arithmetic = Ball, crew: tree.Crew | None = None, keep_ledgers: bool = False
    ) -> None:
        self.arithmetic, self.crew = arithmetic, crew or tree.Crew()
        self.replayed: list[tree.Ledger] = []
        """With `keep_ledgers`, the state that each stored tree ends in, for a search to carry on from."""
        self._keep_ledgers = keep_ledgers
        self._granted: WeakKeyDictionary[Proof, tuple[Instance, float]] = WeakKeyDictionary()
        self._reduced: WeakKeyDictionary[Group, _Reduction] = WeakKeyDictionary()

    def proofs_of(self, instance: Instance) -> list[Proof]:
        """The proofs about this instance that have been granted and are still held somewhere."""
        return [proof for proof, (subject, _) in self._granted.items() if subject.same_as(instance)]

    def grant(self, instance: Instance, proof: Proof) -> float:
        """A number that no matrix of this rank beats. Raises InvalidCertificate, naming the path to a bad step."""
        known = self._granted.get(proof)
        if known and known[0].same_as(instance):
            return known[1]
        try:
            with np.errstate(all="ignore"):
                bound = self._bound(instance, proof)
            require(bound < math.inf, "the bound is not a number")
        except (InvalidCertificate, np.linalg.LinAlgError, MemoryError) as error:
            raise InvalidCertificate(f"{type(proof).__name__.lower()} step: {error}") from None
        self._granted[proof] = instance, max(bound, 0.0)
        return max(bound, 0.0)

    def conclude(self, ledger: tree.Ledger | Cap) -> Proof:
        """The proof that a ledger or a cap has checked so far."""
        proof = ledger.proof()
        self._granted[proof] = ledger.instance, ledger.bound
        return proof

    def reduce(self, instance: Instance, groups: tuple[Group, ...]) -> tuple[Instance, float]:
        """`kernel.reduce`, which a search needs before it can prove anything about the kernel."""
        require(len(groups) > 0, "there are no groups")
        known = self._reduced.get(groups[0])
        if not (known and known.instance is instance and known.other_groups == groups[1:]):
            with np.errstate(all="ignore"):
                known = _Reduction(instance, groups[1:], *kernel.reduce(instance, groups, self.arithmetic))
            self._reduced[groups[0]] = known
        return known.kernel, known.offset

    def _sum(self, numbers: list[float]) -> float:
        return float(self.arithmetic.of(np.array([0.0, *numbers])).sum().lower())

    def _bound(self, instance: Instance, proof: Proof) -> float:
        match proof:
            case Spectral():
                return spectral_bound(instance, proof, self.arithmetic)
            case Blocks():
                return blocks_bound(instance, proof, self.arithmetic)
            case Caps():
                return caps_bound(instance, proof, self.arithmetic)
            case Tree():
                ledger = tree.Ledger(instance, proof.row_scale, proof.basis, self.arithmetic)
                tree.replay(ledger, proof, self.grant, self.crew)
                if self._keep_ledgers:
                    self.replayed.append(ledger)
                return ledger.bound
            case Simplex():
                return simplex_bound(instance, proof, self.arithmetic)
            case Kernel():
                smaller, offset = self.reduce(instance, proof.groups)
                return self._sum([offset, self.grant(smaller, proof.proof)])
            case Parts():
                return self._sum([self.grant(*part) for part in _disjoint_parts(instance, proof)])
            case Lowered():
                weights = np.clip(floats(proof.ceiling, "ceiling", *instance.shape), 0.0, instance.W)
                return self.grant(Instance(instance.A, weights, instance.rank), proof.proof)
            case Transposed():
                return self.grant(instance.transposed(), proof.proof)
            case Best():
                return max((self.grant(instance, option) for option in proof.proofs), default=0.0)
        assert_never(proof)


def _disjoint_parts(instance: Instance, step: Parts) -> Iterator[tuple[Instance, Proof]]:
    m, n = instance.shape
    used = np.zeros((m, n), dtype=bool)
    for index, part in enumerate(step.parts):
        rows, columns = selection(part.rows, "rows", m), selection(part.columns, "columns", n)
        piece, cells = instance.part(rows, columns), np.ix_(rows, columns)
        require(~used[cells] | (piece.W == 0), f"part {index} overlaps an earlier one")
        used[cells] = True
        yield piece, part.proof

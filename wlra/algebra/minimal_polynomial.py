"""The minimal polynomial of a critical value, found modulo many primes and lifted to the integers."""

import random
from collections.abc import Iterator
from itertools import count

from flint import fmpz, fmpz_mat, fmpz_mod_poly_ctx, fmpz_poly, nmod_poly

from polysys import Deadline
from wlra.algebra.cost import Cost
from wlra.algebra.elimination import Family

_PRIME_BITS = 62
_CONFIRMATIONS = 4
_COMBINATIONS = 4


def minimal_polynomial(cost: Cost, family: Family, deadline: Deadline) -> fmpz_poly:
    """Primitive, with a positive leading coefficient. A lift is accepted once it also fits four fresh primes."""
    rng = random.Random(0)
    residues: list[fmpz] = []
    modulus, next_lift = fmpz(1), 0
    candidate, confirmed = None, 0
    for prime in _primes():
        deadline.check()
        image = _image(cost, family, prime, rng)
        if len(image) < len(residues):  # An unlucky prime can only lower the degree.
            continue
        if len(image) > len(residues):
            residues, modulus, next_lift = [fmpz(0)] * len(image), fmpz(1), 0
        if candidate is not None and _fits(candidate, image, prime):
            confirmed += 1
            if confirmed == _CONFIRMATIONS:
                return candidate
        else:
            candidate, confirmed = None, 0
        inverse = pow(int(modulus % prime), -1, prime)
        residues = [
            old + modulus * ((new - old) % prime * inverse % prime) for old, new in zip(residues, image, strict=True)
        ]
        modulus *= prime
        if candidate is None and modulus.bit_length() >= next_lift:
            candidate, next_lift = _lift(residues, modulus, rng), modulus.bit_length() * 5 // 4
    raise AssertionError("there is no last prime")


def _primes() -> Iterator[int]:
    return (odd for odd in count(2**_PRIME_BITS + 1, 2) if fmpz(odd).is_probable_prime())


def _image(cost: Cost, family: Family, prime: int, rng: random.Random) -> list[int]:
    """The monic minimal polynomial modulo the prime, by Berlekamp-Massey on one coefficient of the value's powers."""
    modulus, degree = nmod_poly(family.polynomial, prime), family.polynomial.degree()
    numerator, denominator = cost.fraction([nmod_poly(coordinate, prime) % modulus for coordinate in family.q])
    numerator, denominator = numerator * cost.constant.q + denominator * cost.constant.p, denominator * cost.constant.q
    common, inverse, _ = (denominator % modulus).xgcd(modulus)
    if modulus.degree() < degree or not common.is_one():
        return []
    value, power = numerator * inverse % modulus, nmod_poly([rng.randrange(prime) for _ in range(degree)], prime)
    sequence = []
    for _ in range(2 * degree):
        sequence.append(int(power[degree - 1]))
        power = power * value % modulus
    return [int(coefficient) for coefficient in fmpz_mod_poly_ctx(prime).minpoly(sequence).coeffs()]


def _lift(residues: list[fmpz], modulus: fmpz, rng: random.Random) -> fmpz_poly:
    """Guess the leading coefficient: times it, every combination of the monic residues is small."""
    size = _COMBINATIONS + 1
    lattice = fmpz_mat([[modulus * (i == j) for j in range(size)] for i in range(size)])
    lattice[0, 0] = 1
    for j in range(1, size):
        lattice[0, j] = sum(rng.randrange(2**16) * residue for residue in residues) % modulus
    leading, half = abs(lattice.lll()[0, 0]), modulus // 2
    lifted = fmpz_poly([(leading * residue + half) % modulus - half for residue in residues])
    return lifted // (lifted.content() or fmpz(1))


def _fits(candidate: fmpz_poly, image: list[int], prime: int) -> bool:
    leading = candidate.leading_coefficient() % prime
    return leading != 0 and [c % prime for c in candidate.coeffs()] == [leading * c % prime for c in image]

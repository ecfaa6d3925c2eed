"""A certificate: factors, a claimed bound and its proof, with their JSON form (docs/certificates.md)."""

import base64
import hashlib
import json
import math
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from wlra.arrays import Floats
from wlra.errors import InvalidCertificate
from wlra.proof import Proof

FORMAT, VERSION = "wlra-certificate", 1
_ARRAY_TYPES = ("<f8", "<f4", "<i8", "<i4", "<i2", "<u2")


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    digest: str
    """`Problem.digest` of the data that this is about."""
    rank: int
    lower_bound: float
    cost: float
    U: Floats
    V: Floats
    proof: Proof
    checksum: str = ""
    """Shows accidental change. Soundness does not rest on it."""

    def sealed(self) -> "Certificate":
        """This certificate, with the checksum of its present content."""
        content = _encode(replace(self, checksum=""), lambda raw: hashlib.sha256(raw).hexdigest())
        return replace(self, checksum=hashlib.sha256(json.dumps(content).encode()).hexdigest())

    def to_json(self) -> str:
        content = _encode(self, lambda raw: base64.b64encode(raw).decode())
        del content["kind"]
        return json.dumps({"format": FORMAT, "version": VERSION, **content}, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> "Certificate":
        try:
            content = json.loads(text)
            if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
                raise InvalidCertificate("this is not a wlra certificate")
            if (version := content.pop("version", None)) != VERSION:
                raise InvalidCertificate(f"certificate version {version!r}: this release reads version {VERSION}")
            certificate: Certificate = _decode({**content, "kind": "certificate"}, cls, "certificate")
        except InvalidCertificate:
            raise
        except (ValueError, RecursionError) as error:
            raise InvalidCertificate(f"the certificate is cut short or is not JSON: {error}") from error
        return certificate

    def __repr__(self) -> str:
        return f"Certificate(rank={self.rank}, lower_bound={self.lower_bound!r}, cost={self.cost!r})"


def relative_gap(cost: float, lower_bound: float) -> float:
    if lower_bound > 0:
        return cost / lower_bound - 1
    return math.inf if cost > 0 else 0.0


def _encode(value: Any, as_text: Any) -> Any:
    if is_dataclass(value):
        content = {field.name: _encode(getattr(value, field.name), as_text) for field in fields(value)}
        return {"kind": type(value).__name__.lower(), **content}
    if isinstance(value, tuple):
        return [_encode(item, as_text) for item in value]
    if isinstance(value, np.ndarray):
        stored = value.astype(value.dtype.newbyteorder("<"), copy=False)
        return {"type": stored.dtype.str, "shape": list(value.shape), "data": as_text(stored.tobytes())}
    return value


_field_types = cache(get_type_hints)


def _decode(value: Any, expected: Any, path: str) -> Any:
    """Build only what the annotations of `Certificate` and `wlra.proof` allow."""
    union = isinstance(expected, UnionType) or type(None) in get_args(expected)
    for option in get_args(expected) if union else (expected,):
        if isinstance(option, type) and is_dataclass(option):
            if isinstance(value, dict) and value.get("kind") == option.__name__.lower():
                types = _field_types(option)
                if odd := sorted(value.keys() ^ {"kind", *types}):
                    raise InvalidCertificate(f"{path}: field {odd[0]!r} is missing or unknown")
                return option(**{name: _decode(value[name], kind, f"{path}.{name}") for name, kind in types.items()})
        elif get_origin(option) is tuple:
            if isinstance(value, list):
                return tuple(_decode(item, get_args(option)[0], f"{path}[{at}]") for at, item in enumerate(value))
        elif option in (int, float, str, type(None)):
            if type(value) is option and (option is not float or math.isfinite(value)):
                return value
            if option is float and type(value) is int and abs(value) < 2**1000:
                return float(value)
        elif isinstance(value, dict):
            return _decode_array(value, path)
    raise InvalidCertificate(f"{path}: not the kind of value expected here")


def _decode_array(value: dict[str, Any], path: str) -> Any:
    try:
        kind = _ARRAY_TYPES[_ARRAY_TYPES.index(value["type"])]
        return np.frombuffer(base64.b64decode(value["data"], validate=True), kind).reshape(value["shape"])
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InvalidCertificate(f"{path}: damaged array") from error

"""Turns Python values into the JSON that the binary reads."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import math
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import InvalidError
from ._task import Fields


def encode(value: object) -> bytes:
    """`value` as one line of JSON, with no line ending."""
    try:
        plain = _plain(value)
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"a value can't be stored as JSON: {error}") from None


def lines(values: Iterable[object]) -> bytes:
    """JSON Lines."""
    return b"".join(encode(value) + b"\n" for value in values)


def text(value: object) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        # JSON has neither NaN nor infinity, and pandas marks an empty cell with NaN.
        return value if math.isfinite(value) else None
    if isinstance(value, Fields):
        return value.id
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_plain(item) for item in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (decimal.Decimal, uuid.UUID)):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _plain(dataclasses.asdict(value))
    # Pydantic's models, and NumPy's arrays and numbers.
    for method in ("model_dump", "tolist"):
        if hasattr(value, method):
            return _plain(getattr(value, method)())
    raise TypeError(
        f"it holds a {type(value).__name__}; give text, numbers, lists and dicts"
    )

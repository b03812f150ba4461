"""Frozen, self-checking settings that take JSON overrides and pack themselves for kernels."""

import difflib
import json
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Self, TypeVar, get_args, get_origin

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from isac_gym.compute import columns


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("a range is [low, high]")
    return span


_Bound = TypeVar("_Bound")
Span = Annotated[tuple[_Bound, _Bound], AfterValidator(_ordered)]
Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
NonNegative = Annotated[float, Field(ge=0, le=1e6)]
Signed = Annotated[float, Field(ge=-1e6, le=1e6)]
Decibels = Annotated[float, Field(ge=-80, le=80)]
LossDb = Annotated[float, Field(ge=0, le=200)]


def unknown(kind: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a misspelt name, with the nearest right one."""
    known = sorted(known)
    nearest = difflib.get_close_matches(str(name), known, n=1, cutoff=0)
    return ValueError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}? Known: {', '.join(known)}")


def plain(value: Any) -> Any:
    """`value` as JSON would give it back, with NumPy's numbers and paths as Python's own and text."""
    return json.loads(json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)))


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Nested dicts, with `overrides` winning key by key."""
    merged = dict(base)
    for key, value in overrides.items():
        both_nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if both_nested else value
    return merged


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def override(self, overrides: Mapping[str, Any]) -> Self:
        """A copy with nested `overrides` applied. Anything unknown or impossible is a ValueError that names it."""
        self._check_names(overrides, "")
        merged = merge(self.model_dump(mode="json"), plain(overrides))
        try:
            return self.model_validate_json(json.dumps(merged), strict=True)
        except ValidationError as error:
            problem = error.errors()[0]
            where, why = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
            got = "" if isinstance(problem["input"], dict) else f", got {problem['input']!r}"
            raise ValueError(f"bad setting{' ' + where if where else ''}: {why}{got}") from None

    @classmethod
    def _check_names(cls, overrides: Mapping[str, Any], prefix: str) -> None:
        for key, value in overrides.items():
            if key not in cls.model_fields:
                raise unknown("setting", f"{prefix}{key}", (prefix + name for name in cls.model_fields))
            kind = cls.model_fields[key].annotation
            for group in (k for k in (kind, *get_args(kind)) if isinstance(k, type) and issubclass(k, Settings)):
                for item in value if isinstance(value, list | tuple) else [value]:
                    if isinstance(item, Mapping):
                        group._check_names(item, f"{prefix}{key}.")

    @classmethod
    @cache
    def _numeric(cls) -> dict[str, bool]:
        """The fields and properties that kernels can read, and whether each is a span."""
        kinds: dict[str, Any] = {}
        for base in reversed(cls.__mro__[: cls.__mro__.index(Settings)]):  # so a subclass keeps its base's columns
            kinds |= {name: field.annotation for name, field in base.model_fields.items()}  # type: ignore[attr-defined]
            kinds |= {n: p.fget.__annotations__.get("return") for n, p in vars(base).items() if isinstance(p, property)}
        spans = {name for name, kind in kinds.items() if get_origin(kind) is tuple and ... not in kind.__args__}
        return {name: name in spans for name, kind in kinds.items() if name in spans or kind in (float, int, bool)}

    @classmethod
    def columns(cls) -> Any:
        """Where `packed` puts each number. A span takes two columns, `name` and `name_high`."""
        return columns(" ".join(f"{name} {name}_high" if span else name for name, span in cls._numeric().items()))

    def packed(self) -> np.ndarray:
        values = ((getattr(self, name), span) for name, span in self._numeric().items())
        return np.array([number for value, span in values for number in (value if span else [value])], np.float32)

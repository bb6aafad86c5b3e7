"""Turns keyword arguments into the text that the library's settings table reads."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from . import _native

StrPath: TypeAlias = "str | os.PathLike[str]"
Setting: TypeAlias = "StrPath | float | Iterable[StrPath] | Mapping[str, Any] | None"
"""A value for a key of `config.toml`. `None` leaves the key as it is configured."""


def builder(task: str | None, settings: Mapping[str, Any]) -> _native.Builder:
    given = {key: value for key, value in {"task": task, **settings}.items() if value is not None}
    if "ephemeral" in given:
        given["persist_across_processes"] = not given.pop("ephemeral")
    if "from_" in given:
        given["from"] = given.pop("from_")
    if "timeout" in given:
        given["timeout_seconds"] = given.pop("timeout")
    return _native.Builder(
        env=pairs(given.pop("env", {})),
        forward_env=_many(given.pop("forward_env", ())),
        env_files=_many(given.pop("env_file", ())),
        here=given.pop("here", False),
        home=given.pop("home", None),
        command_user=given.pop("command_user", None),
        configured=_texts(given.pop("config", {})),
        flags=_texts(given),
    )


def pairs(env: Mapping[str, str]) -> list[tuple[str, str]]:
    if not isinstance(env, Mapping):
        raise TypeError(f"env must be a mapping of names to values, not {type(env).__name__}")
    return list(env.items())


def _many(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _texts(settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(key, _text(key, value)) for key, value in settings.items() if value is not None]


def _text(key: str, value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, int | float):
        return str(value).lower()
    if hasattr(value, "total_seconds"):
        return str(value.total_seconds())
    if isinstance(value, bytes) or not isinstance(value, Iterable):
        raise TypeError(f"the setting {key} cannot be of type {type(value).__name__}")
    import json

    return json.dumps(dict(value) if isinstance(value, Mapping) else list(value), default=os.fspath)

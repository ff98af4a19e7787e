"""A constructor's annotations are the schema of its YAML keys and of its Python arguments."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from sigexp.errors import InputError, suggest

_RULES = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True)


@cache
def signature(cls: type) -> dict[str, inspect.Parameter]:
    """The named parameters of a class's constructor."""
    return {
        name: parameter
        for name, parameter in inspect.signature(cls).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


@cache
def _adapter(cls: type, name: str) -> TypeAdapter[Any]:
    hints = get_type_hints(cls.__init__, include_extras=True)  # type: ignore[misc]
    annotation = hints.get(name, Any)
    return TypeAdapter(annotation, config=_RULES)


def validate(cls: type, values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`values`, converted to the types that the constructor declares. `prefix` leads each key."""
    known = signature(cls)
    checked = {}
    for name, value in values.items():
        if name not in known:
            raise InputError(f"{prefix}{name}: unknown key. {suggest(str(name), known)}")
        try:
            checked[name] = _adapter(cls, name).validate_python(value)
        except ValidationError as error:
            wanted = "; or ".join(dict.fromkeys(item["msg"] for item in error.errors()))
            raise InputError(f"{prefix}{name}: {value!r:.80} is not valid. {wanted}.") from None
        if isinstance(value, bool) and type(checked[name]) in (int, float):
            raise InputError(f"{prefix}{name}: {value!r} is not valid. Give a number.")
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in checked:
            raise InputError(f"{prefix}{name}: this key is required. Give it a value.")
    return checked


def check_estimator_parameters(estimator: Any) -> None:
    """Refuse an estimator's parameters in `fit` by the same rules as in a config."""
    cls = type(estimator)
    validate(cls, estimator.get_params(deep=False), f"{cls.__name__}.")

"""The base class of settings, and their validation."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from dynacomp.errors import InputError

GAP_FRAMES = 1.5  # in frame intervals, so that one dropped frame is a gap and jitter is not


class Settings(BaseModel):
    """Immutable settings that reject unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def collect_leaves[Value](value: object, leaf_type: type[Value]) -> list[Value]:
    """Collect the instances of `leaf_type` in nested settings, such as all their paths."""
    if isinstance(value, BaseModel | dict):
        value = [*dict(value).values()]
    if isinstance(value, list | tuple):
        return [leaf for element in value for leaf in collect_leaves(element, leaf_type)]
    return [value] if isinstance(value, leaf_type) else []


def check_distinct[Value](values: list[Value]) -> list[Value]:
    """Reject a list with duplicates, which would count the same fit twice."""
    if len(set(values)) < len(values):
        raise ValueError("lists a value twice")
    return values


def load_settings[Model: Settings](
    model: type[Model], values: dict[str, Any], source: object
) -> Model:
    """Validate what a user typed, naming each bad key and the file that it is in."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        causes = "\n".join(f"{source}: {_format_error(model, cause)}" for cause in error.errors())
        raise InputError(causes) from None


def _format_error(model: type[Settings], cause: Any) -> str:
    *parents, last_key = [str(segment) for segment in cause["loc"]] or [""]
    key = ".".join([*parents, last_key])
    if cause["type"] != "extra_forbidden":
        message = cause["msg"].removeprefix("Value error, ")
        return f"{key} is {cause['input']!r}: {message}" if key else message
    section: Any = model()
    for parent in parents:
        section = getattr(section, parent, None)
    suggestions = get_close_matches(last_key, getattr(type(section), "model_fields", []), n=1)
    return f"unknown key {key!r}" + "".join(f"; did you mean {name!r}?" for name in suggestions)

"""Records that people write, with errors that name the file, the place and the cause, and suggest a way out."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import did_you_mean as did_you_mean

Keys = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

_MOST_SHOWN = 5
_WANTED = {
    "string_type": "text",
    "tuple_type": "a list",
    "list_type": "a list",
    "dict_type": "keys with values",
    "model_type": "keys with values",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "date_from_datetime_parsing": "a date such as 2030-01-31",
}


class Part(BaseModel):
    """A part of a suite file. Unknown keys are refused, so that a misspelt check cannot go unchecked."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class MisplacedError(ValueError):
    """A fault that a record finds in one of its own parts, with the keys that lead to that part."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def _spelling(value: Any) -> Any:
    """Where text is wanted, a YAML number gives the characters that were typed: 1.10, not 1.1."""
    if isinstance(value, int) and not isinstance(value, bool):
        return getattr(value, "spelling", str(value))
    return getattr(value, "spelling", value)


def as_list(value: Any) -> Any:
    """Where a list is wanted, a single item will do."""
    return [value] if isinstance(value, str | int | float | dict) else value


Text = Annotated[str, StringConstraints(pattern=r"\S"), BeforeValidator(_spelling)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), BeforeValidator(_spelling)
]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list, json_schema_input_type=list[Text] | Text)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list, json_schema_input_type=list[Name] | Name)]


def validated(model: type[Model], data: Any, source: object, locate: Callable[[Keys], str] | None = None) -> Model:
    """The data as a model, or a RegateError with a line for each of the first few faults.

    `source` names the file. `locate`, given the keys that lead to a fault, may say better where it is.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = _faults(model, error.errors(include_url=False))
    lines = [
        f"{locate(keys) if locate else place(source, keys)}: {_cause(model, keys, details)}"
        for keys, details in faults[:_MOST_SHOWN]
    ]
    if len(faults) > _MOST_SHOWN:
        lines.append(f"... and {len(faults) - _MOST_SHOWN} more.")
    raise RegateError("\n".join(lines))


def place(source: object, keys: Sequence[str | int]) -> str:
    """For example `suite.yaml, scenarios[2].tags`."""
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{repr(key)[1:-1][:60]}" for key in keys)
    return f"{source}, {path.removeprefix('.')}" if path else str(source)


def _faults(model: type[BaseModel], errors: list[ErrorDetails]) -> list[tuple[Keys, ErrorDetails]]:
    """One fault a place, without those that only follow from another."""
    misspelt_in = {details["loc"][:-1] for details in errors if details["type"] == "extra_forbidden"}
    enclosing = {details["loc"][:length] for details in errors for length in range(len(details["loc"]))}
    faults: dict[Keys, ErrorDetails] = {}
    for details in errors:
        loc, kind = details["loc"], details["type"]
        if (kind == "missing" and loc[:-1] in misspelt_in) or (kind == "too_short" and loc in enclosing):
            continue
        inner = getattr(details.get("ctx", {}).get("error"), "place", ())
        faults.setdefault((*_follow(model, loc)[0], *inner), details)
    return list(faults.items())


def _bare(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _bare(arguments[0])
    if origin in (Union, UnionType) and len(choices := [a for a in arguments if a is not NoneType]) == 1:
        return _bare(choices[0])
    return annotation


def _fields(annotation: Any) -> dict[str, Any] | None:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return None
    return {field.alias or name: _bare(field.annotation) for name, field in annotation.model_fields.items()}


def _follow(model: type[BaseModel], loc: Keys) -> tuple[Keys, Any]:
    """The type at a location, and the location without the labels that pydantic adds within a union."""
    annotation: Any = model
    for depth, key in enumerate(loc):
        if (fields := _fields(annotation)) is not None:
            annotation = fields.get(str(key))
        elif get_origin(annotation) in (Union, UnionType) or not get_args(annotation):
            return loc[:depth], annotation
        else:
            annotation = _bare(get_args(annotation)[1 if isinstance(key, str) else 0])
    return loc, annotation


def _cause(model: type[BaseModel], keys: Keys, details: ErrorDetails) -> str:
    kind, given = details["type"], details["input"]
    if kind == "extra_forbidden":
        key = details["loc"][-1]
        return f"Unknown key {reprlib.repr(key)}.{_hint_for_key(str(key), model, keys[:-1])}"
    if kind == "missing":
        return "This is required, but missing."
    if kind in ("string_pattern_mismatch", "string_too_short", "too_short") and not (given and str(given).strip()):
        return "This is empty."
    if kind == "literal_error" and get_origin(annotation := _follow(model, keys)[1]) is Literal:
        hint = did_you_mean(str(given), map(str, get_args(annotation)))
        return f"Expected {details['ctx']['expected']}, not {_shown(given)}.{hint}"
    if kind in _WANTED:
        quotes = " Put quotes around it." if kind == "string_type" and isinstance(given, int | float | dict) else ""
        return f"Expected {_WANTED[kind]}, not {_shown(given)}.{quotes}"
    message = (
        details["msg"].removeprefix("Value error, ").replace("Tuple ", "The list ").replace(" after validation", "")
    )
    return message if message.endswith((".", "?")) else f"{message}."


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "keys with values" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return "an empty value" if value is None else str(value).lower()
    return reprlib.repr(value)


def _hint_for_key(key: str, model: type[BaseModel], keys: Keys) -> str:
    owner = _follow(model, keys)[1]
    known = _keys_of(owner)
    if not known:
        return ""
    for name, annotation in (_fields(owner) or {}).items():
        if any(key in _keys_of(part) for part in _parts_of(annotation)):
            return f" It belongs under {name!r}."
    if any(key in _keys_of(_follow(model, keys[:depth])[1]) for depth in range(len(keys))):
        return " It belongs further out."
    return did_you_mean(key, known) or f" The keys here are: {', '.join(sorted(known))}."


def _parts_of(annotation: Any) -> Iterator[Any]:
    yield annotation
    yield from map(_bare, get_args(annotation))


def _keys_of(annotation: Any) -> list[str]:
    return [*(_fields(annotation) or ()), *getattr(annotation, "shorthand_keys", ())]

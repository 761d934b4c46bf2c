"""What a finding is about, and so what a review must accept."""

from typing import Any, Literal, Self

from pydantic_core import core_schema

OfScenario = Literal["regression", "veto", "suspect", "removed", "edited", "demoted", "untagged"]
OfMean = Literal["drop", "floor", "unmatched"]
OfMetric = Literal["metric", "unrecorded"]
OfRun = Literal["coverage", "baseline", "crash"]
Kind = OfScenario | OfMean | OfMetric | OfRun

_RELEASE = "release"


class Subject(str):
    """Stored, shown and compared as its text, such as "regression:refund". Only this class makes or reads that text."""

    kind: str
    name: str  # of the scenario, evaluator or metric
    release: bool  # it was found against a pinned release

    def __new__(cls, kind: Kind, name: str = "", *, within: str = "", release: bool = False) -> Self:
        """`within` narrows it to an evaluator or a tag. Names may hold colons, so it stays a part of `name`."""
        name = f"{within}:{name}" if within else name
        self = super().__new__(cls, ":".join(filter(None, [_RELEASE if release else "", kind, name])))
        self.kind, self.name, self.release = kind, name, release
        return self

    def against_release(self) -> "Subject":
        return self.read(f"{_RELEASE}:{self}")

    @classmethod
    def read(cls, text: str) -> "Subject":
        kind: Any
        kind, _, name = text.removeprefix(f"{_RELEASE}:").partition(":")
        return cls(kind, name, release=text.startswith(f"{_RELEASE}:"))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.read, (str(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(cls.read, core_schema.str_schema())

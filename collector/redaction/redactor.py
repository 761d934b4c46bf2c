"""Keeps secrets out of everything that is stored or printed."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from regate.collector.redaction.files import DOTENV, ONLY_A_SECRET, holds_settings, variables_in
from regate.collector.redaction.names import NAME_ENDINGS, NAME_STEMS, is_secret_variable, secrecy
from regate.collector.redaction.patterns import (
    AFTER_NAME,
    REDACTED,
    SHAPE_HINTS,
    Span,
    is_plain,
    is_secret,
    looks_random,
    named_values,
    shapes,
)
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Outline, RunInfo, Score, ToolCall, Trial

__all__ = ["REDACTED", "Redactor"]

_SHORTEST_GUESSED = 8  # a value that only its name gives away
_SHORTEST_INSIDE_WORDS = 6  # a shorter secret is hidden only where it stands alone
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_COMMIT_VARIABLE = re.compile(r"(^|_)(SHA1?|COMMIT)$")


class Redactor:
    """Hides well-known shapes of keys, and the values of secret variables and of sensitive arguments.

    `variables` names secrets beyond those whose names give them away. A sensitive argument is `name` or `tool.name`.
    """

    def __init__(self, variables: Iterable[str] = (), sensitive_arguments: Iterable[str] = ()) -> None:
        self._variables = set(variables)
        self._sensitive: set[str] = set()
        self._secrets: list[str] = []
        self._commits: set[str] = set()
        self._in_prompts: dict[str, set[str]] = {}  # the sensitive values that each scenario's prompt was seen to hold
        self.add_sensitive(sensitive_arguments)
        self.read_environment()
        with suppress(OSError):  # for what runs unwatched: a tool's server, a local HTTP agent, another harness
            self.add_file(".env", Path(".env").read_bytes() if Path(".env").is_file() else b"")

    def add_sensitive(self, arguments: Iterable[str]) -> None:
        self._sensitive.update(map(_key, arguments))
        declared = ("[_-]*".join(map(_literal, name.rpartition(".")[2])) + "[_-]*" for name in sorted(self._sensitive))
        self._named = re.compile(f"(?:{'|'.join([NAME_ENDINGS, *declared])}){AFTER_NAME}")

    def read_environment(self) -> None:
        """Worth calling again once an agent is imported, since it may have loaded a .env file."""
        environment = os.environ.copy()
        self._variables_read = len(environment)
        for name, value in environment.items():
            self.add_variable(name, value)
        self._allow(value for name, value in environment.items() if _COMMIT_VARIABLE.search(name))

    def add_variable(self, name: str, value: str) -> None:
        if name in self._variables or (is_secret_variable(name) and len(value) >= _SHORTEST_GUESSED):
            self.add(value)
        for secret in self._secrets_in(value):  # such as the password in a database's URL
            self.add(secret)

    def add_key(self, key: str) -> None:
        """One that was sent to a model. A local server takes any word, which is no secret."""
        if key not in self._secrets and looks_random(key) and self.text(key) == key:
            self.add(key)

    def add_file(self, path: str, content: bytes) -> None:
        """Learn the secrets of a file that users' code read, which need never pass through the environment."""
        name = Path(path).name
        if DOTENV.fullmatch(name):
            for variable, value in variables_in(content).items():
                if variable in self._variables or not is_plain(value):  # `postgres` is an ordinary word too
                    self.add_variable(variable, value)
        elif ONLY_A_SECRET.fullmatch(name) or holds_settings(name):
            text = content.decode(errors="replace").strip()
            whole = [text] if ONLY_A_SECRET.fullmatch(name) and _is_distinctive(text) else []
            for secret in {*whole, *self._secrets_in(text)}.difference(self._secrets):
                self.add(secret)

    def is_secret_variable(self, name: str) -> bool:
        return name in self._variables or is_secret_variable(name)

    def add(self, secret: str) -> None:
        """Hide a value learnt along the way, such as an OAuth token."""
        bare = re.sub(r"^(?:bearer|basic|token) +", "", secret.strip(), flags=re.IGNORECASE)
        self._secrets = _longest_first({*self._secrets, *_spellings(bare)})

    def suspect_pattern(self) -> str:
        """For Arrow: it matches any text, or JSON of tool calls, in which something would be hidden."""
        return "|".join([*map(_literal, [*self._secrets, *SHAPE_HINTS]), f"(?i:{self._named.pattern})"])

    def text(self, text: str, also: Iterable[str] = (), tool: str = "") -> str:
        text = _without(text, _longest_first({*self._secrets, *also}) if also else self._secrets)
        return _storable(_hidden(text, self._spans(text, tool)))

    def name(self, name: str) -> str:
        """An id, a tag or the like, of which less is hidden: `token:expired` and `postgres` must stay what they are."""
        name = _without(name, (secret for secret in self._secrets if secret in name and _is_distinctive(secret)))
        spans = self._spans(name)
        if spans and "://" not in name:
            spans = [*shapes(name), *(span for span in spans if looks_random(name[slice(*span)], 12))]
        return _storable(_hidden(name, spans))

    def run(self, info: RunInfo, outline: Outline | None = None) -> RunInfo:
        """The run's description fit to store. A secret in a name by which runs or scenarios are matched is refused."""
        code = info.code
        self._allow(filter(None, (code.commit, code.head_commit, code.tree, code.head_tree)))
        names = [("run id", info.run_id), ("branch", code.branch), ("commit", code.commit)]
        names += [("suite name", info.series.suite), ("variant", info.series.variant)]
        for scenario in outline.scenarios if outline else ():
            names += [("scenario id", name) for name in (scenario.id, *scenario.aliases)]
            names += [("tag", name) for name in scenario.tags]
            names += [("evaluator", name) for name in scenario.evaluators]
            names += [("expected tool", name) for name in scenario.expected_tools]
        for kind, name in dict.fromkeys(names):
            if name and (shown := self.name(name)) != _storable(name):
                raise RegateError(f"The {kind} {shown!r} holds a secret, so nothing was stored. Give it another name.")
        return info.model_copy(update=self._changed_names(info, ("agent", "agent_version", "image")))

    def value(self, value: Any, also: Iterable[str] = (), tool: str = "") -> Any:
        """A JSON value with its text redacted, and whatever stands under a sensitive key."""
        if isinstance(value, str):
            return self.text(value, also, tool)
        if isinstance(value, dict):
            return {
                self.text(key, also): (
                    REDACTED if self._hides(tool, _label(value, key), item) else self.value(item, also, tool)
                )
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            if _is_secret_header(value):
                return [value[0], REDACTED]
            return [self.value(item, also, tool) for item in value]
        return REDACTED if also and isinstance(value, int) and str(value) in also else value

    def trial(self, trial: Trial, related: Iterable[ToolCall] = ()) -> Trial:
        """The trial fit to store. A sensitive argument's value is hidden wherever else the trial echoes it."""
        also = self.sensitive_in_trial(trial.scenario_id, [*(trial.tool_calls or ()), *related])
        if in_prompt := {value for value in also if value in (trial.prompt or "")}:
            self._in_prompts.setdefault(trial.scenario_id, set()).update(in_prompt)
        changes = self._changed_text(trial, ("prompt", "response", "error"), also)
        changes |= self._changed_names(trial, ("session_id",))
        for name, turns in (("prompts", trial.prompts), ("responses", trial.responses)):
            if turns:
                changes[name] = tuple(self.text(text, also) for text in turns)
        if trial.usage:
            changes["usage"] = tuple(
                used.model_copy(update=self._changed_names(used, ("model", "provider"))) for used in trial.usage
            )
        if trial.tool_calls:
            changes["tool_calls"] = tuple(self._call(call, also) for call in trial.tool_calls)
        if trial.spans:
            changes["spans"] = json.dumps(self.value(json.loads(trial.spans), also), ensure_ascii=False)
        scores = tuple(self._score(score, also) for score in trial.scores)
        if any(new is not old for new, old in zip(scores, trial.scores, strict=True)):
            changes["scores"] = scores
        return trial.model_copy(update=changes) if changes else trial

    def sensitive_in_trial(self, scenario_id: str, calls: Iterable[ToolCall]) -> set[str]:
        """The `sensitive_values` of its calls, and those that earlier trials showed its prompt to hold."""
        if len(os.environ) != self._variables_read:  # the agent has loaded a .env file
            self.read_environment()
        return self.sensitive_values(calls) | self._in_prompts.get(scenario_id, set())

    def with_hindsight(self, trials: Iterable[Trial]) -> list[Trial]:
        """New records for the trials whose prompt holds a value that only a later trial showed to be sensitive."""
        return [
            self.trial(trial)
            for trial in trials
            if any(value in (trial.prompt or "") for value in self._in_prompts.get(trial.scenario_id, ()))
        ]

    def sensitive_values(self, calls: Iterable[ToolCall]) -> set[str]:
        """The values to pass as `also`. One or two characters would match everywhere, so they are left out."""
        found = (text for call in calls for text in self._sensitive_in([call.arguments, call.result], call.name))
        return {spelling for text in found if len(text) > 2 for spelling in _spellings(text)}

    def _sensitive_in(self, value: Any, tool: str, under: str | None = None) -> Iterator[str]:
        """`under` is the sensitive name that the value is a part of."""
        if isinstance(value, dict):
            for key, item in value.items():
                hidden = self._hides(tool, label := _label(value, key), item)
                if hidden and not isinstance(item, dict | list):
                    yield from self._echoes(label, str(item), tool)
                else:
                    yield from self._sensitive_in(item, tool, label if hidden else under)
        elif isinstance(value, list):
            for item in value:
                yield from self._sensitive_in(item, tool, value[0] if _is_secret_header(value) else under)
        elif under and value is not None and not isinstance(value, bool):
            if value != under and (self._declares(tool, under) or _is_distinctive(str(value))):
                yield str(value)
        elif isinstance(value, str):
            yield from self._secrets_in(value, tool)
            if value.startswith(("{", "[")):
                with suppress(ValueError, RecursionError):
                    yield from self._sensitive_in(json.loads(value), tool)

    def _echoes(self, name: str, value: str, tool: str) -> Iterator[str]:
        if self._declares(tool, name) or secrecy(name) == "sure" or _is_distinctive(value):
            yield value
        yield from self._secrets_in(f"{name}: {value}", tool)  # without its scheme, and each cookie alone

    def _secrets_in(self, text: str, tool: str = "") -> Iterator[str]:
        """Those that can be told from ordinary words wherever else they stand."""
        for start, end in self._spans(text, tool):
            parts = [secret := text[start:end]]
            if text.endswith("://", 0, start):
                parts = [secret.partition(":")[2] or secret]
            elif text[max(0, start - 20) : start].lower().count("cookie"):
                parts += [cookie.partition("=")[2] for cookie in secret.split(";")]
            yield from filter(_is_distinctive, {*parts, *map(unquote, parts)})

    def _spans(self, text: str, tool: str = "") -> list[Span]:
        lower = text.lower()
        if (self._sensitive or any(map(lower.__contains__, NAME_STEMS))) and self._named.search(lower):
            return [*shapes(text), *named_values(text, partial(self._declares, tool))]
        return list(shapes(text))

    def _allow(self, commits: Iterable[str]) -> None:
        """A commit's hash is no secret, though a variable such as BUILD_KEY may hold it."""
        self._commits.update(filter(_COMMIT.fullmatch, commits))
        self._secrets = [s for s in self._secrets if not any(commit.startswith(s) for commit in self._commits)]

    def _declares(self, tool: str, key: str) -> bool:
        if not self._sensitive:
            return False
        short = tool.rpartition("___")[2]  # a gateway puts its target's name first
        return not self._sensitive.isdisjoint((_key(key), _key(f"{tool}.{key}"), _key(f"{short}.{key}")))

    def _hides(self, tool: str, key: str, value: Any) -> bool:
        if value is None or isinstance(value, bool):
            return False
        if self._declares(tool, key):
            return True
        return bool(secrecy(key)) and is_secret(key, None if isinstance(value, dict | list) else str(value))

    def _call(self, call: ToolCall, also: set[str]) -> ToolCall:
        values = {name: self.value(getattr(call, name), also, call.name) for name in ("arguments", "result")}
        return call.model_copy(
            update=values | self._changed_text(call, ("error",), also) | self._changed_names(call, ("name",))
        )

    def _score(self, score: Score, also: set[str]) -> Score:
        changes = self._changed_text(score, ("reason", "summary"), also) | self._changed_names(score, ("judge",))
        return score.model_copy(update=changes) if changes else score

    def _changed_text(self, record: object, fields: Iterable[str], also: set[str]) -> dict[str, Any]:
        changes = {}
        for name in fields:
            if (text := getattr(record, name)) and (redacted := self.text(text, also)) != text:
                changes[name] = redacted
        return changes

    def _changed_names(self, record: object, fields: Iterable[str]) -> dict[str, Any]:
        names = {field: name for field in fields if (name := getattr(record, field))}
        return {field: redacted for field, name in names.items() if (redacted := self.name(name)) != name}


def _label(mapping: dict[str, Any], key: str) -> str:
    """A header or an attribute may be written as {"name": ..., "value": ...}."""
    if key in ("value", "Value"):
        return next(
            (name for each in ("name", "Name", "key", "Key") if isinstance(name := mapping.get(each), str)), key
        )
    return key


def _is_secret_header(pair: list[Any] | tuple[Any, ...]) -> bool:
    if len(pair) != 2 or not (isinstance(pair[0], str) and isinstance(pair[1], str)):
        return False
    return is_secret(*pair) and looks_random(pair[1].rpartition(" ")[2], _SHORTEST_INSIDE_WORDS)


def _is_distinctive(secret: str) -> bool:
    return len(secret) >= _SHORTEST_GUESSED and not is_plain(secret) and secret not in REDACTED


def _without(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if secret in text:
            alone = len(secret) < _SHORTEST_INSIDE_WORDS
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)" if alone else re.escape(secret), REDACTED, text)
    return text


def _hidden(text: str, spans: list[Span]) -> str:
    parts, at = [], 0
    for start, end in sorted(spans):
        if start >= at:
            parts += [text[at:start], REDACTED]
        at = max(at, end)
    return "".join([*parts, text[at:]])


def _storable(text: str) -> str:
    """Half of a surrogate pair, as a cut stream leaves it, cannot be stored."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _literal(text: str) -> str:
    """Arrow's regular expressions refuse some of what `re.escape` writes."""
    return re.sub(r"[^\w\x80-\U0010ffff]", lambda found: f"\\x{ord(found[0]):02x}", _storable(text))


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _spellings(secret: str) -> set[str]:
    """As it is, and as JSON, Python and a URL would write it."""
    in_json = {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
    twice = {json.dumps(spelling, ensure_ascii=False)[1:-1] for spelling in in_json}  # as spans nest it
    return {secret, *in_json, *twice, repr(secret)[1:-1], quote(secret, safe="", errors="replace")} - {""}


def _longest_first(secrets: set[str]) -> list[str]:
    return sorted(secrets, key=lambda secret: (-len(secret), secret))

"""Keeps secrets out of everything that is stored or printed."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from regate.warehouse.records import Score, ToolCall, Trial

REDACTED = "[redacted]"

_SHORTEST_GUESSED = 8  # a value that only its variable's name gives away
_SHORTEST_INSIDE_WORDS = 6  # a shorter secret is hidden only where it stands alone
_SECRET_VARIABLE = re.compile(
    r"(^|_)(\w*KEY|\w*TOKEN|\w*SECRET|\w*PASSWORD|PASSWD|PASS|PASSPHRASE|PAT|CREDENTIALS?|AUTH|AUTHORIZATION|COOKIE)(_|$)"
    r"|_PWD$",
    re.IGNORECASE,
)
_NAMES_A_SECRET = re.compile(r"_(URL|URI|ENDPOINT|FILE|PATH|DIR|SOCK|NAME|ARN|TYPE|MODE|SCOPE|REGION)$", re.IGNORECASE)
_ALWAYS_SENSITIVE = (
    "password passwd passphrase secret client_secret api_key access_token refresh_token auth_token id_token "
    "session_token secret_access_key secret_key private_key authorization"
)
# Each shape with words of which it must hold one, since looking for those is many times faster than the pattern.
_SHAPES = [
    (hints, re.compile(pattern))
    for hints, pattern in [
        (("AKIA", "ASIA"), r"\bA[KS]IA[0-9A-Z]{16}\b"),
        (("ABSK", "bedrock-api-key-"), r"\b(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/=]{40,}"),
        (("sk-", "sk_live_"), r"\b(?:sk-|sk_live_)(?=[\w-]{0,200}\d)[A-Za-z0-9_-]{20,}"),
        (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"\b(?:gh[pousr]|github_pat)_\w{20,}"),
        (("xox",), r"\bxox[abprs]-[A-Za-z0-9-]{10,}"),
        (("AIza",), r"\bAIza[A-Za-z0-9_-]{35}"),
        (("hf_",), r"\bhf_[A-Za-z0-9]{30,}"),
        (("eyJ",), r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
        (("earer ",), r"(?<=[Bb]earer )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{12,}=*"),
        (("://",), r"(?<=://)[^\s/:@\"]{0,200}:[^\s/@\"]{1,200}(?=@)"),
        (("X-Amz-S",), r"(?:(?<=X-Amz-Signature=)|(?<=X-Amz-Security-Token=))[\w%+/=-]+"),
        (("PRIVATE KEY",), r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"),
    ]
]
_ANY_HINT = re.compile("|".join(re.escape(hint) for hints, _ in _SHAPES for hint in hints))


class Redactor:
    """Hides well-known shapes of keys, and the values of secret variables and of sensitive arguments.

    `variables` names secrets beyond those whose names give them away. A sensitive argument is `name` or `tool.name`.
    """

    def __init__(self, variables: Iterable[str] = (), sensitive_arguments: Iterable[str] = ()) -> None:
        self._variables = set(variables)
        self._sensitive: set[str] = set()
        self._secrets: list[str] = []
        self._in_prompts: dict[str, set[str]] = {}  # the sensitive values that each scenario's prompt was seen to hold
        self.add_sensitive([*_ALWAYS_SENSITIVE.split(), *sensitive_arguments])
        self.read_environment()

    def add_sensitive(self, arguments: Iterable[str]) -> None:
        self._sensitive.update(map(_key, arguments))

    def read_environment(self) -> None:
        """Worth calling again once an agent is imported, since it may have loaded a .env file."""
        environment = os.environ.copy()
        self._variables_read = len(environment)
        for name, value in environment.items():
            guessed = (_SECRET_VARIABLE.search(name) and not _NAMES_A_SECRET.search(name)) or "WEBHOOK" in name
            if name in self._variables or (guessed and len(value) >= _SHORTEST_GUESSED):
                self.add(value)

    def is_secret_variable(self, name: str) -> bool:
        return name in self._variables or bool(_SECRET_VARIABLE.search(name) and not _NAMES_A_SECRET.search(name))

    def add(self, secret: str) -> None:
        """Hide a value learnt along the way, such as an OAuth token."""
        bare = re.sub(r"^(?:bearer|basic|token) +", "", secret.strip(), flags=re.IGNORECASE)
        self._secrets = _longest_first({*self._secrets, *_spellings(bare)})

    def hints(self) -> list[str]:
        """Any text in which `text` would hide something holds one of these."""
        return [*self._secrets, *(hint for hints, _ in _SHAPES for hint in hints)]

    def sensitive_names(self) -> set[str]:
        """Without their tools, in lower case, and without `_` or `-`."""
        return {name.rpartition(".")[2] for name in self._sensitive}

    def text(self, text: str, also: Iterable[str] = ()) -> str:
        for secret in _longest_first({*self._secrets, *also}) if also else self._secrets:
            if secret in text:
                alone = len(secret) < _SHORTEST_INSIDE_WORDS
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)" if alone else re.escape(secret), REDACTED, text)
        if _ANY_HINT.search(text):
            for hints, shape in _SHAPES:
                if any(hint in text for hint in hints):
                    text = shape.sub(REDACTED, text)
        # Half of a surrogate pair, as a cut stream leaves it, cannot be stored.
        return text if text.isascii() else text.encode(errors="replace").decode()

    def value(self, value: Any, also: Iterable[str] = (), tool: str = "") -> Any:
        """A JSON value with its text redacted, and whatever stands under a sensitive key."""
        if isinstance(value, str):
            return self.text(value, also)
        if isinstance(value, dict):
            return {
                self.text(key, also): REDACTED if self._hides(tool, key, item) else self.value(item, also, tool)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.value(item, also, tool) for item in value]
        return REDACTED if also and isinstance(value, int) and str(value) in also else value

    def trial(self, trial: Trial, related: Iterable[ToolCall] = ()) -> Trial:
        """The trial fit to store. A sensitive argument's value is hidden wherever else the trial echoes it."""
        if len(os.environ) != self._variables_read:  # the agent has loaded a .env file
            self.read_environment()
        also = self.sensitive_values([*(trial.tool_calls or ()), *related])
        if in_prompt := {value for value in also if value in (trial.prompt or "")}:
            self._in_prompts.setdefault(trial.scenario_id, set()).update(in_prompt)
        also.update(self._in_prompts.get(trial.scenario_id, ()))
        changes = self._changed_text(trial, ("prompt", "response", "error"), also)
        if trial.tool_calls:
            changes["tool_calls"] = tuple(self._call(call, also) for call in trial.tool_calls)
        if trial.spans:
            changes["spans"] = json.dumps(self.value(json.loads(trial.spans), also), ensure_ascii=False)
        scores = tuple(self._score(score, also) for score in trial.scores)
        if any(new is not old for new, old in zip(scores, trial.scores, strict=True)):
            changes["scores"] = scores
        return trial.model_copy(update=changes) if changes else trial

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

    def _sensitive_in(self, value: Any, tool: str, inside: bool = False) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._sensitive_in(item, tool, inside or self._hides(tool, key, item))
        elif isinstance(value, list):
            for item in value:
                yield from self._sensitive_in(item, tool, inside)
        elif inside and value is not None and not isinstance(value, bool):
            yield str(value)
        elif isinstance(value, str) and value.startswith("{"):
            try:
                yield from self._sensitive_in(json.loads(value), tool)
            except ValueError:
                return

    def _hides(self, tool: str, key: str, value: Any) -> bool:
        short = tool.rpartition("___")[2]  # a gateway puts its target's name first
        named = not self._sensitive.isdisjoint((_key(key), _key(f"{tool}.{key}"), _key(f"{short}.{key}")))
        return named and value is not None and not isinstance(value, bool)

    def _call(self, call: ToolCall, also: set[str]) -> ToolCall:
        values = {name: self.value(getattr(call, name), also, call.name) for name in ("arguments", "result")}
        return call.model_copy(update=values | self._changed_text(call, ("name", "error"), also))

    def _score(self, score: Score, also: set[str]) -> Score:
        changes = self._changed_text(score, ("reason", "summary"), also)
        return score.model_copy(update=changes) if changes else score

    def _changed_text(self, record: object, fields: Iterable[str], also: set[str]) -> dict[str, Any]:
        changes = {}
        for name in fields:
            if (text := getattr(record, name)) and (redacted := self.text(text, also)) != text:
                changes[name] = redacted
        return changes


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

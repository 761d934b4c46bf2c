"""All that a function is going to use, as far as its code and its import show."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from regate.collector.uses.mentions import SCENARIO, UNKNOWN, Mentions
from regate.collector.uses.project import Project
from regate.collector.uses.reach import Reach, lines_of
from regate.collector.uses.seen import Seen
from regate.collector.uses.syntax import imports_in

_WILDCARDS = re.compile(rf"(\*\*/|[*?{UNKNOWN}{SCENARIO}])")


class Foresight:
    """`starts` are files, each with a name in it. It is the same whichever scenarios run, and whatever they answer."""

    def __init__(
        self,
        project: Project,
        starts: Iterable[tuple[str, str]],
        scenario_ids: Sequence[str],
        options: Mapping[str, Any] = {},
    ) -> None:
        self._project = project
        self._directory, environment = project.watch.interpreter.directory, project.watch.interpreter.environment
        self._any_id = "|".join(map(re.escape, sorted(scenario_ids, key=len, reverse=True)))
        self.reach = Reach(project)
        for file, name in starts:
            self.reach.follow(file, tuple(name.split(".")))
        if len(self.reach.statements) > 1:
            self.reach.follow_side_effects(project.imported_by(self.reach.statements))
        mentions = Mentions(self.reach, options, environment)
        while late := set(self._imported_by_name(mentions)) - self.reach.whole:
            for file in sorted(late):
                self.reach.follow(file)
            mentions = Mentions(self.reach, options, environment)

        self.files: dict[str, str | None] = {}  # each with the one scenario that it is read for, if it is named by that
        self.certain: set[str] = set()  # those of them that are not merely among the matches of an unknown name
        for text in sorted(mentions.read):
            for file, scenario_id in self._matches(text):
                self.files[file] = scenario_id if self.files.get(file, scenario_id) == scenario_id else None
                self.certain |= {file} if UNKNOWN not in text and not _is_folder(self._absolute(text)) else set()
        for word in {word for text in mentions.passed for word in (text, *text.split()) if "." in word}:
            path = project.watch.in_project(self._absolute(word))
            if path and os.path.isfile(path) and project.keeps(path):  # noqa: PTH113
                self.files[path] = None
                self.certain.add(path)
        self.written = {
            file for text in mentions.written if UNKNOWN not in Path(text).parts[:1] for file, _ in self._matches(text)
        }
        names = [self._pattern(name) for name in mentions.variables if name.strip(UNKNOWN)]
        self.variables = {name for name in environment if any(pattern.fullmatch(name) for pattern in names)}

    def at_import(self, without: Reach | None = None) -> Seen:
        """What its statements were seen to use when their modules were imported."""
        found = Seen()
        for file in self.reach.statements:
            for statement in self.reach.statements[file]:
                if not (without and without.has(file, statement)):
                    found.add(self._project.watch.at_import(file, lines_of(statement)))
        return found

    def _imported_by_name(self, mentions: Mentions) -> Iterator[str]:
        for file, statement in self.reach:
            if isinstance(statement, ast.FunctionDef) or not any(imports_in(statement)):
                yield from self._project.watch.at_import(file, lines_of(statement)).modules
        for name in mentions.modules:
            package, _, last = name.rpartition(".")
            if UNKNOWN not in name and SCENARIO not in name:
                yield from filter(None, [self._project.file_of(self._project.module(name))])
            elif package and (folder := self._project.module(package)):
                yield from (file for file, _ in self._matches(f"{folder}/{last}.py"))

    def _matches(self, text: str) -> Iterator[tuple[str, str | None]]:
        if not re.search(rf"[\w*{SCENARIO}]", text) or "\0" in text or "://" in text:
            return
        project, path = self._project, self._absolute(text)
        if text.startswith(f"{UNKNOWN}/"):
            if not re.search(r"\w", text):
                return
            patterns = [f"{project.root}/**/{text[2:]}"]
        elif not (inside := project.watch.in_project(path)) or inside == str(project.root):
            return
        elif _is_folder(path):
            yield from ((f, None) for f in project.files if f.startswith(inside + os.sep) and not f.endswith(".py"))
            return
        elif not _WILDCARDS.search(text) and os.path.isfile(inside):  # noqa: PTH113
            yield from [(inside, None)] if project.keeps(inside) else []
            return
        else:  # a library may look for it in a folder of its own, as for a template
            patterns = [inside, *([f"{project.root}/**/{text}"] if re.fullmatch(r"\w[\w/-]*\.[\w.]+", text) else [])]
        for pattern in map(self._pattern, patterns):
            for match in filter(None, map(pattern.fullmatch, project.files)):
                yield match[0], match[1] if match.groups() else None

    def _absolute(self, text: str) -> str:
        return os.path.normpath(os.path.join(self._directory, text))  # noqa: PTH118

    def _pattern(self, text: str) -> re.Pattern[str]:
        meanings = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]", UNKNOWN: "[^/]*", SCENARIO: f"({self._any_id})"}
        parts = _WILDCARDS.split(re.sub(f"{UNKNOWN}+", UNKNOWN, text))
        return re.compile("".join(meanings.get(part) or re.escape(part) for part in parts))


def _is_folder(text: str) -> bool:
    return os.path.isdir(text)  # noqa: PTH112

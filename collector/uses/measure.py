"""What decides an evaluator's scores beyond its own definition, for its fingerprint.

A fingerprint is fixed before the first trial, so it holds what can be foreseen. The watch then checks that the
evaluator used nothing else.
"""

import ast
import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from regate.collector.redaction.redactor import Redactor
from regate.collector.uses import digests
from regate.collector.uses.foresight import Foresight
from regate.collector.uses.project import Project
from regate.collector.uses.seen import Seen
from regate.collector.uses.syntax import DEFINITIONS, canonical, parsed
from regate.collector.worker.project_files import content_of
from regate.collector.worker.watching import AGENT
from regate.datasets.evaluators import Evaluator
from regate.datasets.support.errors import RegateError


@dataclass
class Setting:
    """What a suite's evaluators have in common. `agent` is its name, which for a Python agent leads to its code."""

    project: Project
    agent: str | None
    scenario_ids: list[str]
    redactor: Redactor
    written: set[str] = field(default_factory=set)  # by the hooks, of which an earlier run may have left a copy

    @cached_property
    def agents(self) -> Foresight:
        file, name = self.project.entry(self.agent or "")
        return Foresight(self.project, [(file, name)] if file else [], self.scenario_ids)

    def agents_modules(self, evaluators_own: set[str]) -> set[str]:
        """What an evaluator's own module imports, or a package for its users, is the agent's only if it uses it."""
        used = set(self.agents.reach.statements)
        return self.project.imported_by(used, past=lambda f: f not in evaluators_own and Path(f).stem != "__init__")


class Measure:
    def __init__(
        self, setting: Setting, declared: Evaluator, definition: Mapping[str, Any], role: str = "evaluator"
    ) -> None:
        """`definition` is what `worker/definitions.py` says of the function. A hook is measured in the same way."""
        self.shared: set[str] = set()  # the agent's files that it uses too, relative to the project
        self._setting, self._project, self._declared = setting, setting.project, declared
        self.owner, self._role = f"{role}:{declared.name}", role
        self._environment = setting.project.watch.interpreter.environment
        self._parts: dict[str | None, set[str]] = {None: set()}  # for every scenario, and for single ones
        self._settled: set[str] = set()  # the files, and `$` with the variables, that need no second look

        defining, name = self._project.watch.in_project(definition["file"]), definition["name"]
        starts = [
            (file, name) for file, name in (self._project.entry(declared.function or ""), (defining, name)) if file
        ]
        self._own, self._defining = {file for file, _ in starts}, defining
        self._foreseen = Foresight(self._project, starts, setting.scenario_ids, declared.options)
        self.written = self._foreseen.written
        self._refuse_newer_syntax()
        self._add_claimed()
        self._add_modules()
        self._add_files()
        self._add_variables()

    def of(self, scenario_id: str) -> str:
        """Empty if all that it uses are the plain definitions of its own module, which `source_of` covers."""
        parts = self._parts[None] | self._parts.get(scenario_id, set())
        return "\n".join(sorted(parts | self._own_code)) if parts or not self._is_plain else ""

    def of_all(self) -> str:
        return "\n".join(sorted(self._own_code.union(*self._parts.values())))

    @cached_property
    def _is_plain(self) -> bool:
        def binds_names(statement: ast.stmt) -> bool:
            if isinstance(statement, ast.Assign):
                return not any(isinstance(target, ast.Attribute | ast.Subscript) for target in statement.targets)
            return isinstance(statement, (*DEFINITIONS, ast.AnnAssign, ast.Import, ast.ImportFrom))

        return all(map(binds_names, self._foreseen.reach.statements.get(self._defining or "", ())))

    @cached_property
    def _own_code(self) -> set[str]:
        return self._code_of(self._defining) if self._defining else set()

    def _code_of(self, file: str) -> set[str]:
        reach = self._foreseen.reach
        statements = sorted(reach.statements.get(file, ()), key=lambda statement: statement.lineno)
        # Definitions may move about; the order of other statements decides what a name holds.
        movable = [each for each in statements if hasattr(each, "name")]
        groups = [*([each] for each in movable), [each for each in statements if each not in movable]]
        place = "" if file in self._own else self._project.relative(file)
        code = {canonical(group, function_docstrings=False) for group in groups}
        return {f"code:{place}:{text}" for text in code | reach.imports.get(file, set())}

    def _refuse_newer_syntax(self) -> None:
        for file in sorted({*self._own, *self._foreseen.reach.statements, *self._foreseen.reach.whole}):
            if (source := self._project.source(file)) and file.endswith(".py") and parsed(source) is None:
                raise RegateError(
                    f"The {self._role} {self._declared.name!r} uses {self._project.relative(file)}, which regate's "
                    f"Python {sys.version_info.major}.{sys.version_info.minor} cannot parse, so a change to it would "
                    "go unnoticed. Mend its syntax, or install regate with a Python as new as the agent's."
                )

    def _add_claimed(self) -> None:
        for pattern in self._declared.files:
            if not (files := self._project.matching(pattern)):
                raise RegateError(
                    f"The {self._role} {self._declared.name!r} lists {pattern} in `files`, but there is no such file."
                )
            for file in files:
                self._add_file(file, self._project.source(file) if file.endswith(".py") else content_of(file))

    def _add_modules(self) -> None:
        reached = self._foreseen.reach.statements.keys() - self._settled - {self._defining}
        agents = self._setting.agents_modules(self._own) - self._own if reached - self._own else set()
        self.shared |= set(map(self._project.relative, reached & agents))
        for file in reached - agents:
            self._parts[None] |= self._code_of(file)
        self._settled |= {*self._foreseen.reach.statements, *self._foreseen.reach.whole, *self._own}

    def _add_files(self) -> None:
        foreseen, read = self._foreseen, self._foreseen.at_import().files
        if not (files := {*foreseen.files, *read} - self._settled):
            return
        agents = self._setting.agents
        agents_own = agents.certain | (read.keys() - foreseen.at_import(without=agents.reach).files.keys())
        agents_own |= agents.reach.statements.keys()
        outputs = foreseen.written | agents.written | self._setting.written | self._project.watch.written()
        for file in files:
            content = read[file] if file in read else content_of(file)
            if (
                file in outputs
                or content is None
                or digests.is_of_secrets(file)
                or not self._project.watch.in_project(file)
            ):
                self._settled.add(file)
            elif file not in agents_own:
                self._add_file(file, content, None if file in read else foreseen.files[file])
            elif file in read or file in foreseen.certain:
                self._share(file)

    def _add_file(self, file: str, content: bytes | None, scenario_id: str | None = None) -> None:
        part = f"file:{self._project.relative(file)}:{digests.of_file(file, content, self._setting.redactor)}"
        self._parts.setdefault(scenario_id, set()).add(part)
        self._settled.add(file)

    def _share(self, file: str) -> None:
        self.shared.add(self._project.relative(file))
        self._settled.add(file)

    def _add_variables(self) -> None:
        for name in {*self._foreseen.variables, *self._foreseen.at_import().variables}:
            self._settled.add(f"${name}")
            if self._may_decide(name) and not self._is_the_agents_setting(name):
                value = self._environment[name].replace(str(self._project.root), ".")
                self._parts[None].add(f"variable:{name}:{digests.of_variable(name, value, self._setting.redactor)}")

    def _may_decide(self, variable: str) -> bool:
        """A key or a scratch folder does not change what is measured."""
        value = self._environment.get(variable, "").replace(str(self._project.root), ".")
        incidental = digests.is_of_the_job(variable) or value.startswith(tempfile.gettempdir() + os.sep)
        return bool(value) and not incidental and not self._setting.redactor.is_secret_variable(variable)

    def _is_the_agents_setting(self, variable: str) -> bool:
        """Whether the agent reads it, and the evaluator only through the agent's modules."""
        if variable not in self._setting.agents.variables:
            return False
        agents = self._setting.agents_modules(self._own) - self._own
        own = (canonical(statement) for file, statement in self._foreseen.reach if file not in agents)
        return not any(repr(variable) in code for code in own)

    def refuse_the_unforeseen(self) -> None:
        """After each call."""
        watch, seen = self._project.watch, Seen()
        for each in (
            watch.owners.get(self.owner),
            *(watch.threads.get(file) for file in self._own - self._agents_entry),
        ):
            seen.add(each or Seen())
        if seen.modules - self._settled:  # what a module imported just now has read is not among the owner's uses
            seen.add(self._foreseen.at_import())
            self._settled |= self._project.imported_by(self._foreseen.reach.statements.keys() | self._own)
        agents = watch.owners.get(AGENT, Seen())
        for file in sorted(
            {*seen.modules, *(f for f, content in seen.files.items() if content is not None)} - self._settled
        ):
            if self._is_input(file):
                if not (file in agents.files or file in agents.modules or file in self._setting.agents.certain):
                    path = self._project.relative(file)
                    where = " in the suite" if self._role == "evaluator" else ""
                    raise self._refusal(
                        path, f"Add `files: [{path}]` to the {self._role}{where}, or name its folder there"
                    )
                self._share(file)
            self._settled.add(file)
        for name in seen.variables:
            if (
                f"${name}" not in self._settled
                and self._may_decide(name)
                and name not in agents.variables
                and name in self._project.environment
            ):
                raise self._refusal(
                    f"the variable {name}", "Spell its name out in the code, or read it at the module's top"
                )

    @cached_property
    def _agents_entry(self) -> set[str | None]:
        return {self._project.entry(self._setting.agent or "")[0]}

    def _is_input(self, file: str) -> bool:
        project = self._project
        return not digests.is_of_secrets(file) and not project.is_output(file) and project.keeps(file)

    def _refusal(self, what: str, remedy: str) -> RegateError:
        return RegateError(
            f"The {self._role} {self._declared.name!r} read {what}, which its code does not name, so a change to it "
            f"would alter scores unnoticed. {remedy}."
        )

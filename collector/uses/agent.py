"""What an agent used, as `Outline.agent_uses` stores it."""

import ast
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from regate.collector.config import Config, interpreter_for, load_config
from regate.collector.redaction.redactor import Redactor
from regate.collector.uses import digests
from regate.collector.uses.mentions import settings_variables
from regate.collector.uses.objects import made_of
from regate.collector.uses.project import Project
from regate.collector.uses.seen import Seen
from regate.collector.uses.syntax import parsed
from regate.collector.worker.project_files import content_of
from regate.collector.worker.watching import AGENT
from regate.datasets.support.errors import RegateError


class AgentUses:
    def __init__(
        self, project: Project, reference: str, defining_file: str | None, redactor: Redactor, given: object = None
    ) -> None:
        self._project, self._redactor = project, redactor
        file, name = project.entry(reference)
        self._entry = f"{project.relative(file)}:{name}" if file else reference
        self._entry += f" {parts}" if (parts := made_of(given)) else ""
        self._roots = set(filter(None, [file, project.watch.in_project(defining_file)]))
        self._digests: dict[str, str] = {}

    def seen(self) -> Seen:
        """All that it has used so far, also where its modules were imported before this run."""
        project, found = self._project, Seen()
        found.add(project.watch.owners.get(AGENT, Seen()))
        modules = project.run_by(self._roots | found.modules)
        for file, seen in project.watch.threads.copy().items():
            if not file or file in modules:
                found.add(seen)
        found.modules = project.run_by(modules | found.modules)
        for file in sorted(found.modules):
            found.add(project.watch.at_import(file))
            found.imports |= project.packages_named_in(file)
        return found

    def so_far(self, earlier: Mapping[str, str], shared: Iterable[str] = ()) -> dict[str, str]:
        """An `earlier` value holds. `shared` files count as its own even if no trial has come to them."""
        project, seen, written = self._project, self.seen(), self._project.watch.written()
        files = {str(project.root / file): project.source(str(project.root / file)) for file in shared}
        files |= seen.files | {file: project.source(file) for file in seen.modules}
        uses = {"entry": self._entry} | ({"subprocess": ""} if seen.subprocess else {})
        for file in filter(project.watch.in_project, files):
            if file not in self._digests:
                self._digests[file] = digests.of_file(file, files[file], self._redactor)
            uses[f"file:{project.relative(file)}"] = self._digests[file]
        for folder in filter(project.watch.in_project, seen.folders):
            uses[f"folder:{project.relative(folder)}"] = digests.of_folder(seen.folders[folder])
        for name, value in (self._settings_in(seen.modules) | seen.variables).items():
            # One that the code set itself, as from a .env file, is covered by that file. It counts as unset.
            given = project.environment.get(name)
            if not digests.is_of_the_job(name) and given in (value, None):
                uses[f"variable:{name}"] = _of_variable(name, given, project, self._redactor)
        interpreter = project.watch.interpreter
        packages = digests.providing(seen.imports & interpreter.imported, interpreter.path)
        uses |= {f"package:{name}": version for name, version in packages.items()}
        outputs = {f"file:{project.relative(file)}" for file in written}
        outputs |= {f"folder:{project.relative(str(Path(file).parent))}" for file in written}
        return {key: value for key, value in sorted({**uses, **earlier}.items()) if key not in outputs}

    def _settings_in(self, modules: Iterable[str]) -> dict[str, str | None]:
        """Not among what `seen` gives, since a judge may take its model from the same class."""
        sources = (source for file in modules if b"BaseSettings" in (source := self._project.source(file) or b""))
        nodes = (node for tree in filter(None, map(parsed, sources)) for node in ast.walk(tree))
        return {name: self._project.environment.get(name) for node in nodes for name in settings_variables(node)}


def changed_settings(a: Mapping[str, str] | None, b: Mapping[str, str] | None) -> list[str]:
    """The changed keys that need no commit: the agent that was named, the variables, and files such as .env."""
    return [key for key in changed_between(a, b) if _is_setting(*key.split(":", 1))]


def _is_setting(kind: str, name: str = "") -> bool:
    return kind in ("entry", "variable") or (kind == "file" and digests.is_of_secrets(name))


def changed_between(a: Mapping[str, str] | None, b: Mapping[str, str] | None) -> list[str]:
    """The keys that both have, with other values. What only one run happened to use shows no change."""
    return sorted(key for key in a.keys() & b.keys() if a[key] != b[key]) if a and b else []


def as_they_are_now(keys: Iterable[str], config: Config | None = None, warehouse: str | None = None) -> dict[str, str]:
    """Today's values, found without running anything. `warehouse` is its location, which no folder's digest counts."""
    config = config or load_config()
    project, redactor = Project(config, warehouse), Redactor(config.secret_variables(), config.sensitive_arguments)
    keys, now = list(keys), {}
    versions = digests.installed(_path_of(config)) if any(key.startswith("package:") for key in keys) else {}
    paths = {key: project.watch.in_project(project.root / key.partition(":")[2]) for key in keys}
    contents = {path: content_of(path) for key, path in paths.items() if path and key.startswith("file:")}
    for file, content in contents.items():  # as in the run, whose digests leave these secrets out
        redactor.add_file(file, content or b"")
    for key, path in paths.items():
        kind, _, name = key.partition(":")
        if kind == "file" and path:
            now[key] = digests.of_file(path, contents[path], redactor)
        elif kind == "folder" and path:
            now[key] = digests.of_folder(project.watch.names_in(path))
        elif kind == "package":
            now[key] = versions.get(name, digests.ABSENT)
        elif kind == "variable":
            now[key] = _of_variable(name, os.environ.get(name), project, redactor)
    return now


def _path_of(config: Config) -> list[str]:
    """Where the agent's interpreter finds packages."""
    if str(python := interpreter_for(config)) == sys.executable:
        return sys.path
    try:
        shown = subprocess.run(
            [python, "-c", "import sys; print(); print(ascii(sys.path))"], capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise RegateError(f"Cannot ask the agent's Python, {python}, for its packages: {error}") from None
    return list(ast.literal_eval(shown.stdout.splitlines()[-1].decode()))


def _of_variable(name: str, value: str | None, project: Project, redactor: Redactor) -> str:
    return digests.of_variable(name, value and value.replace(str(project.root), "."), redactor)

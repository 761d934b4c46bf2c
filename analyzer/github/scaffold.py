"""The files that `analyzer init` writes, rendered from templates/."""

import json
import os
import shlex
from functools import cache
from pathlib import Path

import jinja2

from regate.analyzer.github.project import ADAPTER, WORKFLOWS, Repository, gated_folder
from regate.collector.ci.git import is_main
from regate.collector.config import load_config
from regate.datasets.support.errors import RegateError


def render_files(project: Repository) -> dict[str, str]:
    """Each file's path from the working directory, and its text."""
    templates = {project.config: "regate.toml", project.suite: "suite.yaml"}
    templates |= {ADAPTER: ADAPTER} if project.needs_adapter else {}
    templates |= {workflow_path(project, name): f"regate-{name}.yml" for name in _workflows(project)}
    if not project.suite.endswith((".yaml", ".yml")) and not Path(project.suite).exists():
        raise RegateError(f"There is no suite {project.suite}, and a starter suite needs a name that ends in .yaml.")
    return {path: _render(template, project) for path, template in templates.items()}


def workflow_path(project: Repository, name: str) -> str:
    return Path(os.path.relpath(project.root / WORKFLOWS / f"{project.prefix}-{name}.yml")).as_posix()


def _workflows(project: Repository) -> list[str]:
    return ["gate", "approve", *(["promote"] if project.releases else [])]


def outdated_files(project: Repository) -> list[Path]:
    """What --update removes first. Main had a workflow of its own in 0.1.0."""
    paths = (Path(workflow_path(project, name)) for name in [*_workflows(project), "baseline"])
    return [path for path in paths if path.is_file()]


def why_not_applied(project: Repository, files: dict[str, str]) -> str | None:
    """Once `files` are written: what a gate's workflow that was kept leaves undone."""
    path = workflow_path(project, "gate")
    if path not in files or (kept := Path(path).read_text(encoding="utf-8")) == files[path]:
        return None
    if (folder := gated_folder(kept)) != project.folder:
        return (
            f"This agent is not gated yet: the workflows are for the one in {project.root / folder}. Copy them as "
            "NAME-gate.yml and NAME-approve.yml, and give the copies this folder and a check's name of their own."
        )
    return "The workflows differ from what this command would write. To apply its options, repeat it with --update."


def next_steps(project: Repository) -> str:
    """What is left to do, once the files are there. A regate.toml that was kept may disagree with the workflows."""
    config, wanted = load_config(project.config), {}
    if config.agent != project.agent:
        wanted["agent"] = project.agent
    if not config.suite or config.suite.resolve() != Path(project.suite).resolve():
        wanted["suite"] = project.suite
    if not is_main(project.branch, config.main_branch):
        wanted["main_branch"] = project.branch
    return _render("next-steps.txt", project, settings=wanted)


def write_new(path: Path, text: str) -> bool:
    """False when something is there already."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def _render(template: str, project: Repository, **values: object) -> str:
    return _templates().get_template(f"{template}.jinja").render(project=project, **values)


@cache
def _templates() -> jinja2.Environment:
    # Jinja's usual delimiters belong to GitHub's expressions and to the shell here.
    environment = jinja2.Environment(
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = _quoted
    environment.filters["shell"] = shlex.quote
    return environment


def _quoted(text: str) -> str:
    """A JSON string is also one of YAML and of TOML."""
    if "${{" in text:
        raise RegateError(f"GitHub would evaluate {text!r} as an expression. Choose a name without ${{{{.")
    return json.dumps(text, ensure_ascii=False)

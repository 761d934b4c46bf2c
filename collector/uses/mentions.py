"""The files, variables and modules that code names, worked out from its text before it has run.

Each expression gets the set of texts that it may stand for, whatever the order of the statements.
"""

import ast
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from regate.collector.uses.syntax import dotted

UNKNOWN, SCENARIO = "\1", "\2"  # in a text: a part that only running shows, and the scenario's id

_MOST_TEXTS = 200
_JOINS = {"Path", "PurePath", "join", "joinpath", "glob", "iglob"}
_KEEPS = {"str", "fspath", "resolve", "absolute", "abspath", "realpath", "normpath", "expanduser", "as_posix", "strip"}
_GATHERS = {"sorted", "list", "tuple", "set", "next", "iter", "reversed", "values"}
_OF_ITS_PATH = {"read_text", "read_bytes", "open", "exists", "is_file", "glob", "rglob", "iterdir"}
_WRITES = {"write_text", "write_bytes", "touch", "unlink", "FileHandler", "basicConfig", "to_csv", "to_json"}
_READS = re.compile(r"open|read(?!y)|load(?!s)|glob|listdir|scandir|iterdir|walk|template|connect|from_\w*file", re.I)
_OF_TEXT = re.compile(
    r"(starts|ends)with|r?(find\w*|split|index)|count|search|\w*match|sub|replace|get|append|add|print"
)
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[sd]")


class Mentions:
    def __init__(
        self, statements: Iterable[tuple[str, ast.stmt]], options: Mapping[str, Any], environment: Mapping[str, str]
    ) -> None:
        self._environment = environment
        self.read: set[str] = set()  # paths of files or folders, with wildcards
        self.passed: set[str] = set()  # texts given to other calls, which count only if they are a file's path
        self.written: set[str] = set()
        self.variables: set[str] = set()
        self.modules: set[str] = set()  # imported by name, at run time
        nodes = [(file, node) for file, statement in statements for node in ast.walk(statement)]
        self._bound: dict[str, list[tuple[str, ast.expr]]] = defaultdict(list)
        self._texts_of_name: dict[str, set[str]] = {name: set(_texts_in(value)) for name, value in options.items()}
        self._options = set(_texts_in(options))
        self._parameters: dict[str, list[list[str]]] = defaultdict(list)  # of the functions and classes of a name
        self._commits = any(isinstance(node, ast.Attribute) and node.attr == "commit" for _, node in nodes)
        for step in (self._note_definition, self._note_binding, self._note_use):
            for file, node in nodes:
                step(file, node)

    def _note_definition(self, file: str, node: ast.AST) -> None:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            self._parameters[node.name].append(_positional(node.args))
            returned = (each.value for each in ast.walk(node) if isinstance(each, ast.Return) and each.value)
            self._bound[node.name] += [(file, value) for value in returned]
            if node.args.kwarg and self._options:
                self._texts_of_name[node.args.kwarg.arg] = self._options
        elif isinstance(node, ast.ClassDef):
            methods = (each for each in node.body if isinstance(each, ast.FunctionDef))
            made = [_positional(method.args) for method in methods if method.name == "__init__"]
            self._parameters[node.name] += made or [_fields(node)]

    def _note_binding(self, file: str, node: ast.AST) -> None:
        pairs: Iterable[tuple[str | None, ast.expr | None]] = ()
        if isinstance(node, ast.Assign):
            pairs = [(_last_name(target), node.value) for target in node.targets]
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
            pairs = [(_last_name(node.target), node.value)]
        elif isinstance(node, ast.For | ast.comprehension):
            pairs = [(_last_name(target), node.iter) for target in getattr(node.target, "elts", [node.target])]
        elif isinstance(node, ast.arguments):
            keywords = zip([each.arg for each in node.kwonlyargs], node.kw_defaults, strict=True)
            pairs = [*zip(_positional(node)[::-1], node.defaults[::-1], strict=False), *keywords]
        elif isinstance(node, ast.Call) and _last_name(node.func) in {*self._parameters, "partial"}:
            pairs = [(keyword.arg, keyword.value) for keyword in node.keywords]
            for names in self._parameters.get(_last_name(node.func), ()):
                pairs += zip(names, node.args, strict=False)
        for name, value in pairs:
            if name and value:
                self._bound[name].append((file, value))

    def _note_use(self, file: str, node: ast.AST) -> None:
        if variable := _variable_in(node):
            self.variables |= self._texts(variable, file)
        elif isinstance(node, ast.ClassDef):
            self.variables |= settings_variables(node)
        elif isinstance(node, ast.Attribute) and node.attr in ("read_text", "read_bytes"):  # it may be called elsewhere
            self.read |= self._texts(node.value, file)
        elif isinstance(node, ast.Call):
            self._note_call(file, node)

    def _note_call(self, file: str, call: ast.Call) -> None:
        name = _last_name(call.func)
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        if name in ("import_module", "__import__", "files"):  # the last is `importlib.resources.files`
            self.modules |= self._all(given[:1], file)
        elif name in _WRITES or (name == "open" and _is_for_writing(given)) or (name == "connect" and self._commits):
            self.written |= self._all(receiver + ([] if name.startswith("write") else given), file)
        elif name in ("glob", "iglob", "rglob", "iterdir"):
            self.read |= self._texts(call, file)
        elif name in _OF_ITS_PATH and receiver and not given:
            self.read |= self._all(receiver, file)
        elif name in self._parameters and not (receiver and name in _OF_ITS_PATH):
            return  # its parameters are bound, so its own calls tell
        elif _READS.search(name):
            self.read |= self._all((receiver if name in _OF_ITS_PATH else []) + given, file)
        elif name not in _JOINS | _KEEPS | _GATHERS and not _OF_TEXT.fullmatch(name):
            self.passed |= self._all(given, file)

    def _all(self, nodes: Iterable[ast.expr], file: str) -> set[str]:
        return {text for node in nodes for text in self._texts(node, file)}

    def _texts(self, node: ast.expr, file: str) -> set[str]:
        if variable := _variable_in(node):
            values = {self._environment[name] for name in self._texts(variable, file) if name in self._environment}
            return values or self._all(getattr(node, "args", [])[1:], file) or {UNKNOWN}
        match node:
            case ast.Constant(value=str(text)) if len(text) < 300 and "\n" not in text:
                return {_PLACEHOLDER.sub(UNKNOWN, text)}
            case ast.JoinedStr(values=parts):
                return self._joined(parts, file, "")
            case ast.BinOp(left=left, op=ast.Div() | ast.Add() as operator, right=right):
                return self._joined([left, right], file, "/" if isinstance(operator, ast.Div) else "")
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._of_reference(node, file)
            case ast.Call():
                return self._of_call(node, file)
        return self._all(_alternatives(node), file) or {UNKNOWN}

    def _of_reference(self, node: ast.expr, file: str) -> set[str]:
        match node:
            case ast.Name(id="__file__"):
                return {file}
            case ast.Attribute(value=path, attr="parent"):
                return _above(self._texts(path, file), 1)
            case ast.Subscript(value=ast.Attribute(value=path, attr="parents"), slice=ast.Constant(value=int(up))):
                return _above(self._texts(path, file), up + 1)
            case ast.Subscript(value=container):
                return self._texts(container, file)
            case ast.Attribute(value=owner, attr="id") if _last_name(owner) == "scenario":
                return {SCENARIO}
        return self._of_name(_last_name(node))

    def _of_name(self, name: str) -> set[str]:
        if name not in self._texts_of_name:
            self._texts_of_name[name] = set()  # while it is worked out, for `path = path / name`
            found = {text for file, value in self._bound.get(name, ()) for text in self._texts(value, file)}
            self._texts_of_name[name] = found or {UNKNOWN}
        return self._texts_of_name[name]

    def _of_call(self, call: ast.Call, file: str) -> set[str]:
        name, func = _last_name(call.func), call.func
        of_module = dotted(func)[:1] in (("os",), ("pathlib",), ("glob",))
        parts = [func.value, *call.args] if isinstance(func, ast.Attribute) and not of_module else call.args
        first = self._all(parts[:1], file)
        match func, call.args:
            case ast.Attribute(value=ast.Constant(value="/"), attr="join"), [
                ast.List(elts=names) | ast.Tuple(elts=names)
            ]:
                return self._joined(names, file, "/")
            case ast.Attribute(value=ast.Constant(value=str(text)), attr="format"), names if (
                0 < len(names) == text.count("{}")
            ):
                pieces = zip(map(ast.Constant, text.split("{}")), [*names, ast.Constant("")], strict=True)
                return self._joined(itertools.chain(*pieces), file, "")
        if name in _JOINS and parts:
            return self._joined(parts, file, "/")
        if name in _KEEPS | _GATHERS | {"format", "items"}:
            return first or {UNKNOWN}
        if name == "get":
            return first | self._all(parts[2:], file)
        rest = self._all(parts[1:], file)
        made = {
            "dirname": _above(first, 1),
            "cwd": {"."},
            "getcwd": {"."},
            "listdir": {"*"},
            "iterdir": {f"{folder}/*" for folder in first},
            "rglob": {f"{folder}/**/{pattern}" for folder in first for pattern in rest},
            "with_name": {f"{folder}/{last}" for folder in _above(first, 1) for last in rest},
            "with_suffix": {re.sub(r"\.\w+$", "", path) + suffix for path in first for suffix in rest},
        }
        return made[name] if name in made else self._of_name(name)

    def _joined(self, parts: Iterable[ast.expr], file: str, separator: str) -> set[str]:
        choices = itertools.product(*(sorted(self._texts(part, file)) or [UNKNOWN] for part in parts))
        joined = (
            os.path.join(*choice) if separator else "".join(choice)  # noqa: PTH118
            for choice in itertools.islice(choices, _MOST_TEXTS)
        )
        return {text if len(text) < 1000 else UNKNOWN for text in joined}


def _alternatives(node: ast.expr) -> list[ast.expr]:
    """The parts whose texts are its own, or its items'."""
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return items
        case ast.Dict(values=items) | ast.BoolOp(values=items):
            return items
        case ast.IfExp(body=first, orelse=second):
            return [first, second]
        case ast.FormattedValue(value=only) | ast.Starred(value=only) | ast.BinOp(left=only, op=ast.Mod()):
            return [only]
        case ast.ListComp(elt=only) | ast.GeneratorExp(elt=only) | ast.DictComp(value=only):
            return [only]
    return []


def _variable_in(node: ast.AST) -> ast.expr | None:
    """The expression for the name of the variable that it reads."""
    match node:
        case ast.Call(func=func, args=[name, *_]) if _last_name(func) == "getenv" or dotted(func)[-2:-1] == (
            "environ",
        ):
            return name
        case ast.Subscript(value=mapping, slice=name) | ast.Compare(left=name, comparators=[mapping]):
            return name if _last_name(mapping) == "environ" else None
    return None


def _positional(arguments: ast.arguments) -> list[str]:
    return [each.arg for each in (*arguments.posonlyargs, *arguments.args) if each.arg not in ("self", "cls")]


def settings_variables(node: ast.AST) -> set[str]:
    """Those of a pydantic-settings class. It picks them from a copy of the environment, which no watch can follow."""
    if not (isinstance(node, ast.ClassDef) and "BaseSettings" in map(_last_name, node.bases)):
        return set()
    text = ast.unparse(node)
    prefix = re.search(r"env_prefix'? ?[=:] ?'(\w+)'", text)
    aliases = re.findall(r"\b(?:validation_alias|alias|env)=(?:AliasChoices\()?((?:'\w+'(?:, )?)+)", text)
    names = [f"{prefix[1] if prefix else ''}{field}" for field in _fields(node)] + re.findall(r"\w+", " ".join(aliases))
    return {name.upper() for name in names}


def _fields(record: ast.ClassDef) -> list[str]:
    return [_last_name(each.target) for each in record.body if isinstance(each, ast.AnnAssign)]


def _is_for_writing(arguments: list[ast.expr]) -> bool:
    return any(isinstance(each, ast.Constant) and re.fullmatch("[wax][bt+]*", str(each.value)) for each in arguments)


def _above(paths: set[str], levels: int) -> set[str]:
    return {UNKNOWN if path == UNKNOWN else str(Path(*Path(path).parts[:-levels])) for path in paths}


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)

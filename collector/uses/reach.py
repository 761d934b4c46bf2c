"""The project's top-level statements that a function can reach, followed by name from module to module."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from regate.collector.uses.project import Project, submodule
from regate.collector.uses.syntax import DEFINITIONS, dotted, imports_in, parsed

_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "remove", "discard", "pop", "clear"}

Import = tuple[ast.Import | ast.ImportFrom, ast.alias]


@dataclass
class _Module:
    statements: list[ast.stmt]
    shaping: dict[str, list[ast.stmt]]  # the statements that bind a name, or change what it holds
    imports: dict[str, list[Import]]  # by the name that they bind, in any scope
    decorated: dict[str, list[ast.stmt]]  # by an imported decorator, which may register them in its own module


class Reach:
    def __init__(self, project: Project) -> None:
        self.statements: dict[str, list[ast.stmt]] = {}  # by file
        self.imports: dict[str, set[str]] = defaultdict(set)  # by file: where each name that is used comes from
        self.whole: set[str] = set()  # the files that are used as a whole
        self._project = project
        self._followed: set[tuple[str, tuple[str, ...]]] = set()

    def __iter__(self) -> Iterator[tuple[str, ast.stmt]]:
        return ((file, statement) for file, statements in self.statements.items() for statement in statements)

    def has(self, file: str, statement: ast.stmt) -> bool:
        return statement in self.statements.get(file, ())

    def follow(self, file: str, chain: tuple[str, ...] = ()) -> None:
        """Add what `a.b.c` needs in that module. Without a chain, the whole module."""
        waiting = [(file, chain)]
        while waiting:
            if (wanted := waiting.pop()) not in self._followed:
                self._followed.add(wanted)
                waiting += self._needs(*wanted)

    def follow_side_effects(self, files: Iterable[str]) -> None:
        """Add what these modules do at import to a reached name in another, such as filling a registry."""
        for file in sorted(files):
            module = _indexed(self._project.source(file))
            for name in sorted(module.imports.keys() & {*module.shaping, *module.decorated}):
                for statement in (*module.shaping.get(name, ()), *module.decorated.get(name, ())):
                    chains = (chain for chain in _chains_in(statement) if chain[0] == name)
                    targets = [target for chain in chains for target in self._sources_of(file, chain)]
                    if not self.has(file, statement) and any(self._is_changed_by(*target) for target in targets):
                        for wanted in list(self._take(file, [statement])):
                            self.follow(*wanted)

    def _is_changed_by(self, file: str, chain: tuple[str, ...]) -> bool:
        """Whether using this name in that way can change something that is reached."""
        shaping = _indexed(self._project.source(file)).shaping
        for statement in shaping.get(chain[0], ()) if chain else ():
            changed = _changed_in(statement) if isinstance(statement, ast.FunctionDef) else chain[:1]
            if any(self.has(file, each) for name in changed for each in shaping.get(name, ())):
                return True
        return False

    def _needs(self, file: str, chain: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        module = _indexed(self._project.source(file))
        if chain == ("globals",):
            yield file, ()
        if not chain:
            self.whole.add(file)
            yield from ((file, (name,)) for name in module.imports)
        elif chain[0] not in module.shaping and (lookup := module.shaping.get("__getattr__")):
            yield from self._take(file, lookup)
        yield from self._take(file, module.shaping.get(chain[0], []) if chain else module.statements)
        if chain:
            named = module.imports.get(chain[0], ())
            self.imports[file] |= {f"{getattr(node, 'module', '')}:{ast.unparse(alias)}" for node, alias in named}
            yield from self._sources_of(file, chain)

    def _sources_of(self, file: str, chain: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Where the module's imports may have taken `a.b.c` from."""
        imports = _indexed(self._project.source(file)).imports
        for node, alias in (*imports.get(chain[0], ()), *imports.get("*", ())):
            if isinstance(node, ast.ImportFrom):
                place, level = node.module or "", node.level
                rest = chain if alias.name == "*" else (alias.name, *chain[1:])
            else:
                place, level, rest = alias.name if alias.asname else chain[0], 0, chain[1:]
            yield from self._inside(self._project.module(place, file, level), rest)

    def _take(self, file: str, statements: list[ast.stmt]) -> Iterator[tuple[str, tuple[str, ...]]]:
        for statement in statements:
            if not self.has(file, statement):
                self.statements.setdefault(file, []).append(statement)
                yield from ((file, chain) for chain in _chains_in(statement))

    def _inside(self, module: Path | None, chain: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        if file := self._project.file_of(module):
            yield file, chain
        if chain and (inner := submodule(module, chain[0])):
            yield from self._inside(inner, chain[1:])


def lines_of(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or first) + 1)


@lru_cache(maxsize=1024)
def _indexed(source: bytes | None) -> _Module:
    tree = parsed(source)
    statements = [statement for statement in (tree.body if tree else ()) if _does_something(statement)]
    module = _Module(statements, defaultdict(list), defaultdict(list), defaultdict(list))
    for node in imports_in(tree):
        for alias in node.names:
            module.imports[alias.asname or alias.name.partition(".")[0]].append((node, alias))
    functions = {each.name: each for each in statements if isinstance(each, DEFINITIONS)}
    for statement in statements:
        for name in set(_shaped_by(statement, functions)):
            is_decorator = name in module.imports and getattr(statement, "name", name) != name
            (module.decorated if is_decorator else module.shaping)[name].append(statement)
    return module


def _does_something(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) != "__name__ == '__main__'"
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not is_text and not isinstance(statement, ast.Import | ast.ImportFrom)


def _shaped_by(
    node: ast.AST, functions: dict[str, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]
) -> Iterator[str]:
    """The names that it binds or changes at import, as `LIMITS.update(...)` and a `@register` decorator do."""
    run: list[ast.expr] = []
    if isinstance(node, DEFINITIONS):
        yield node.name
        run = node.decorator_list
    elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        yield _root(node)
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        run = [node.value] if isinstance(node, ast.Expr) else []
        for child in ast.iter_child_nodes(node):
            yield from _shaped_by(child, functions)
    for expression in run:
        called = expression.func if isinstance(expression, ast.Call) else expression
        if isinstance(called, ast.Attribute):
            yield _root(called)
        elif _root(called) in functions:
            yield from _changed_in(functions[_root(called)])
        elif isinstance(node, DEFINITIONS):
            yield _root(called)


def _changed_in(function: ast.stmt) -> Iterator[str]:
    for node in ast.walk(function):
        if isinstance(node, ast.Global):
            yield from node.names
        elif isinstance(node, ast.Attribute | ast.Subscript) and (
            isinstance(node.ctx, ast.Store) or getattr(node, "attr", "") in _MUTATORS
        ):
            yield _root(node)


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _chains_in(statement: ast.stmt) -> Iterator[tuple[str, ...]]:
    waiting: list[tuple[ast.AST, frozenset[str]]] = [(statement, frozenset())]
    while waiting:
        node, local = waiting.pop()
        if chain := dotted(node):
            yield from [chain] if chain[0] not in local else []
            continue
        body = node.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else []
        inner = local | _locals_of(node) if body else local
        waiting += [(child, inner if child in body else local) for child in ast.iter_child_nodes(node)]


def _locals_of(function: ast.AST) -> set[str]:
    """Its parameters and plain assignments, which hide the module's names."""
    found, shared = set(), set()
    for node in ast.iter_child_nodes(function):
        if isinstance(node, ast.arguments):
            found |= {argument.arg for argument in (*node.posonlyargs, *node.args, *node.kwonlyargs)}
        elif isinstance(node, ast.Assign):
            found |= {target.id for target in node.targets if isinstance(target, ast.Name)}
    for node in ast.walk(function):
        shared |= set(node.names) if isinstance(node, ast.Global) else set()
    return found - shared

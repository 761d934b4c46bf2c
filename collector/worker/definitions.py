"""Where a user's function is defined, and its code, which only the live object shows."""

import ast
import inspect
import sys
from typing import Any


def definition_of(function: Any) -> dict[str, Any]:
    """Its module's file, its outermost name there, and its code."""
    defined = _defined(inspect.unwrap(function))
    file = getattr(sys.modules.get(defined.__module__), "__file__", None)
    return {"file": file, "name": defined.__qualname__.split(".")[0], "source": source_of(function)}


def _defined(function: Any) -> Any:
    return function if hasattr(function, "__qualname__") else type(function)


def source_of(function: Any) -> str:
    """Its code and that of all it uses from its own module, without comments, docstrings or layout."""
    function = inspect.unwrap(function)
    defined = _defined(function)
    try:
        statements = ast.parse(inspect.getsource(sys.modules[defined.__module__])).body
    except (KeyError, OSError, TypeError):
        return ""
    module = vars(sys.modules[defined.__module__])
    wanted = {defined.__qualname__.split(".")[0]} | {name for name, value in module.items() if value is function}
    used: dict[int, ast.stmt] = {}
    while fresh := {i: s for i, s in enumerate(statements) if i not in used and _names_bound(s) & wanted}:
        used |= fresh
        wanted |= {
            node.id for statement in fresh.values() for node in ast.walk(statement) if isinstance(node, ast.Name)
        }
    return "\n".join(sorted(ast.unparse(_without_docstrings(statement)) for statement in used.values()))


def _names_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return set()


def _without_docstrings(statement: ast.stmt) -> ast.stmt:
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
    return statement

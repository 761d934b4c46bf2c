"""Python source as a tree, and as text that no comment, layout or version of Python alters."""

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@lru_cache(maxsize=4096)
def parsed(source: bytes | None) -> ast.Module | None:
    """None for what is not Python. The tree is shared, so it must not be altered."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return None if source is None else ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def canonical(node: Any, *, function_docstrings: bool = True) -> str:
    """Unlike `ast.dump`, it leaves out empty fields, which is how a new Python's additions appear in old code."""
    if isinstance(node, list):
        return f"[{','.join([canonical(item, function_docstrings=function_docstrings) for item in node])}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: value for name in node._fields if name != "ctx" and (value := getattr(node, name, None))}
    if not function_docstrings and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node):
        fields["body"] = node.body[1:]
    parts = [f"{name}={canonical(value, function_docstrings=function_docstrings)}" for name, value in fields.items()]
    return f"{type(node).__name__}({','.join(parts)})"


def dotted(node: ast.AST) -> tuple[str, ...]:
    """The names of `a.b.c`, or none for any other expression."""
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def imports_in(node: ast.AST | None) -> Iterator[ast.Import | ast.ImportFrom]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING") and not node.orelse):
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            for child in getattr(node, block, ()):
                yield from imports_in(child)

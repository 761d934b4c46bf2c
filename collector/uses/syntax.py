"""Python source as a tree, and as text that no comment, layout or version of Python alters."""

import ast
import warnings
from functools import lru_cache
from typing import Any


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

"""Which tools a name in a guard means, and which names could never mean one."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

# A call that was made stays made when the agent then crashes. A call that is missing may have been still to come.
PROHIBITIONS = ("allowed_tools", "forbidden_tools", "argument_constraints")
GUARDS = ("required_tools", *PROHIBITIONS)

_GATEWAY = "___"
_PREFIX_END = re.compile(r"__+|[./:]")  # as in target___pay, mcp__shop__pay and shop.pay
_NOT_A_NAME = re.compile(r"[,;|()\[\]{}^$\\+%\"'`\n]|\.\*.|^\.\*|[a-z]_\.\*")


def has_wildcard(name: str) -> bool:
    return "*" in name or "?" in name


def bare_name(tool: str | None) -> str:
    """An AgentCore gateway offers a tool as `target___tool`."""
    return (tool or "").rpartition(_GATEWAY)[2]


def names_of(tool: str) -> set[str]:
    """A suite may use either."""
    return {tool, bare_name(tool)}


def permits(name: str, tool: str) -> bool:
    """Whether a name in `allowed_tools` means the tool. Doubt must not allow a call, so this is strict."""
    return any(fnmatchcase(each, name) for each in names_of(tool))


@lru_cache(maxsize=4096)
def covers(name: str, tool: str) -> bool:
    """Whether a prohibition of the name means the tool, in any spelling and behind any server's prefix."""
    endings = [tool, *(tool[found.end() :] for found in _PREFIX_END.finditer(tool))]
    names = {name} if _GATEWAY in tool or name.endswith("*") else names_of(name)
    if has_wildcard(name):
        return any(fnmatchcase(_words(ending), _words(each)) for ending in endings for each in names)
    return any(_letters(ending) == _letters(each) for ending in endings for each in names)


def one_tool(name: str) -> str:
    if has_wildcard(tool_pattern(name)):
        raise ValueError(f"{name!r} has a wildcard, but one tool is needed here")
    return name


def tool_pattern(name: str) -> str:
    if _NOT_A_NAME.search(name) or not name.isprintable():
        raise ValueError(
            f"{name!r} is not one tool's name. Write several as a list, [a, b]. The only wildcards are * and ?"
        )
    return name


def prohibited_tool(name: str) -> str:
    """A wrong name here would go unnoticed, since the guard would always pass."""
    if " " in tool_pattern(name) and ("_" in name or name.islower()):
        raise ValueError(f"{name!r} reads as several tools. Write a list, [a, b], or _ for each space in one name")
    return name


def _words(name: str) -> str:
    return re.sub(r"[-\s]|(?<=[a-z0-9])(?=[A-Z])", "_", name.strip()).casefold()


def _letters(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).casefold()

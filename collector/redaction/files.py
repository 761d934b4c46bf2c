"""Which files hold settings and secrets, judged by their names."""

import re

DOTENV = re.compile(r"\.env(rc|\..*)?|.*\.env")
ONLY_A_SECRET = re.compile(
    r".*\.(pem|key|p12|pfx)|\.(netrc|pgpass)|(.*[._-])?(secrets?|credentials?|password|token|api_?key)(\.txt)?",
    re.IGNORECASE,
)
SETTINGS = (".ini", ".cfg", ".conf", ".toml", ".yaml", ".yml", ".json", ".properties")

_DATA = (".json", ".yaml", ".yml")  # which hold records more often than settings
_OF_SETTINGS = re.compile("secret|credential|token|key|auth|conf|setting|env|mcp", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export +)?([\w.]+)[ \t]*=[ \t]*(\"[^\"]*\"|'[^']*'|.*?(?= #|$))", re.MULTILINE)


def holds_settings(name: str) -> bool:
    return name.endswith(SETTINGS) and (not name.endswith(_DATA) or bool(_OF_SETTINGS.search(name)))


def variables_in(dotenv: bytes) -> dict[str, str]:
    assignments = _ASSIGNMENT.findall(dotenv.decode(errors="replace").replace("\r", ""))
    return {name: value.strip("\"' ") for name, value in assignments}

"""Where each thing is stored. Names say enough that a listing answers most questions, and sort newest first."""

import base64
import hashlib
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import get_args

from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Role, RunInfo, RunRef, Series

ROLES: tuple[Role, ...] = get_args(Role)
RUNS, INDEX, VERDICTS, REVIEWS, POLICIES, PACKS = "runs", "index", "verdicts", "reviews", "policies", "packs"
RECORDS = (RUNS, VERDICTS, REVIEWS, POLICIES)  # the rest can be made again from these
TOLD = f"{INDEX}/baseline/told"  # notes of drops, where main's job may write and a pull request's may not
PENDING = ".pending-"  # sorts before every run, and other engines skip it

# In bytes of UTF-8. They keep every name within the 255 that file systems allow.
LIMITS = {"run id": 100, "suite name": 100, "variant": 48, "verdict id": 36, "review id": 36}

_PLAIN = re.compile(r"[a-z0-9](?:[a-z0-9_.@-]*[a-z0-9_-])?")
_RUN_NAME = re.compile(r"(\d{18})~([^~]+)~([^~]*)~([0-9a-f]{8})(?:~([0-9a-f]{12}))?\.parquet")
_MARKER = re.compile(r"runs/role=[a-z]+/series=[a-z0-9_.@~-]+/\.pending-[0-9a-f]{12}")
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def encode(text: str) -> str:
    """The text as a name that is safe on every file system, those that ignore case included."""
    if _PLAIN.fullmatch(text):
        return text
    return "_" + base64.b32encode(text.encode(errors="surrogatepass")).decode().rstrip("=").lower()


def decode(name: str) -> str:
    if not name.startswith("_"):
        return name
    digits = name[1:].upper()
    return base64.b32decode(digits + "=" * (-len(digits) % 8)).decode()


def checked(text: str, kind: str) -> str:
    if not text.strip():
        raise RegateError(f"A {kind} cannot be empty.")
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise RegateError(f"The {kind} {text!r} is not valid Unicode.") from None
    if size > LIMITS[kind]:
        raise RegateError(f"The {kind} {text[:60]!r} is too long: {size} bytes, and the limit is {LIMITS[kind]}.")
    return encode(text)


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:32]


def countdown(moment: datetime) -> str:
    return f"{(_END_OF_TIME - moment) // _MICROSECOND:018d}"


def moment_of(digits: str) -> datetime:
    try:
        return _END_OF_TIME - int(digits) * _MICROSECOND
    except OverflowError:
        raise ValueError(f"{digits} is not a time") from None


def series_name(series: Series) -> str:
    return f"series={checked(series.suite, 'suite name')}~{checked(series.variant, 'variant')}"


@lru_cache(256)
def series_of(folder: str) -> Series | None:
    found = re.fullmatch(r"series=([^~]+)~([^~]+)", folder.rpartition("/")[2])
    try:
        series = found and Series(suite=decode(found[1]), variant=decode(found[2]))
        return series if found and series and series_name(series) == found[0] else None
    except (ValueError, RegateError):
        return None


def role_folder(role: Role) -> str:
    return f"{RUNS}/role={role}"


def run_folder(series: Series, role: Role) -> str:
    return f"{role_folder(role)}/{series_name(series)}"


def check_names(info: RunInfo) -> None:
    """Refuse an id, suite name or variant that cannot be stored. Call it before spending time on the run."""
    series_name(info.series)
    checked(info.run_id, "run id")


def run_key(info: RunInfo, checksum: int, batch: str | None) -> str:
    commit = (info.code.commit or "")[:12]
    parts = [
        countdown(info.started_at),
        checked(info.run_id, "run id"),
        encode(commit) if commit and commit.isascii() else "",
        f"{checksum:08x}",
        *([batch] if batch else []),
    ]
    return f"{run_folder(info.series, info.role)}/{'~'.join(parts)}.parquet"


def run_ref(key: str, size: int) -> RunRef | None:
    """None when the key is not a run's."""
    folder, _, name = key.rpartition("/")
    role = folder.rpartition("/")[0].removeprefix(f"{RUNS}/role=")
    found, series = _RUN_NAME.fullmatch(name), series_of(folder)
    if not found or not series or role not in ROLES:
        return None
    try:
        run_id, started_at, commit = decode(found[2]), moment_of(found[1]), decode(found[3]) or None
    except ValueError:
        return None
    return RunRef(key=key, run_id=run_id, series=series, role=role, started_at=started_at, commit=commit, size=size)


def checksum_of(key: str) -> int:
    return int(key.rpartition("/")[2].split("~")[3][:8], 16)


def pending_key(key: str) -> str | None:
    """The marker that hides this run while the import that it is part of is unfinished."""
    folder, _, name = key.rpartition("/")
    parts = name.removesuffix(".parquet").split("~")
    return f"{folder}/{PENDING}{parts[4]}" if len(parts) == 5 and key.startswith(RUNS) else None


def is_marker(key: str) -> bool:
    return bool(_MARKER.fullmatch(key))


def is_record(key: str) -> bool:
    """False for markers, half-written files and whatever a file manager leaves about."""
    hidden = key.rpartition("/")[2].startswith(".")
    return not hidden and key.endswith(".parquet" if key.startswith(RUNS) else ".json")

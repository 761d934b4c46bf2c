"""The small files under `index/`, which spare readers a search. All can be made again from the runs.

A claim reserves an id, and notes lead to a run by its time and by its code. These are written before the run, so they
may lead nowhere. A run of main enters the manifest after it is stored, so an entry without its run means a loss.
Reviews and policies have manifests too, inside their own folders, since whoever saves one may write nowhere else.
"""

from typing import NamedTuple

from pydantic import AwareDatetime

from regate.warehouse.records import Code, Record, Role, RunRef, Series
from regate.warehouse.storage import keys

MANIFEST = f"{keys.INDEX}/baseline/roll"
REVIEW_MANIFEST, POLICY_MANIFEST = f"{keys.REVIEWS}/roll", f"{keys.POLICIES}/roll"
_MANIFESTS = (
    (keys.role_folder("baseline"), MANIFEST, ".parquet"),
    (keys.REVIEWS, REVIEW_MANIFEST, ".json"),
    (keys.POLICIES, POLICY_MANIFEST, ".json"),
)


class Claim(Record):
    """Reserves a run id for one file. If that file has not appeared when it expires, the id is free again."""

    key: str
    expires: AwareDatetime


class Arrival(NamedTuple):
    """A run as its note in order of time describes it. Arrivals sort newest first."""

    countdown: str
    run_id: str
    commit: str  # its first 12 characters, or empty
    suite: str  # this and the variant are short digests, since a name has no room for more
    variant: str
    role: Role

    def is_of(self, suite: str | None, variant: str | None) -> bool:
        return (not suite or _short(suite) == self.suite) and (not variant or _short(variant) == self.variant)


def claim_key(role: Role, run_id: str, attempt: int) -> str:
    return f"{keys.INDEX}/{role}/ids/{keys.digest(run_id)}.{attempt}"


def parse_claim(data: bytes, role: Role, run_id: str) -> Claim | None:
    """None for a claim that is damaged, or that points at a run which is not its own."""
    try:
        claim = Claim.model_validate_json(data)
    except ValueError:
        return None
    ref = keys.run_ref(claim.key, 0)
    return claim if ref and (ref.role, ref.run_id) == (role, run_id) else None


def note_keys(ref: RunRef, code: Code) -> list[str]:
    folder = code_folder(ref.series, code) if ref.role == "candidate" else None
    return [arrival_key(ref), *([f"{folder}/{stem(ref.key)}"] if folder else [])]


def stem(key: str) -> str:
    """An empty file that stands for a run must not look like Parquet to whoever searches the folders."""
    return key.rpartition("/")[2].removesuffix(".parquet")


def code_folder(series: Series, code: Code) -> str | None:
    """Where the clean candidate runs of this code are noted."""
    identity = code.tree or code.commit
    if code.dirty or not identity:
        return None
    return f"{keys.INDEX}/candidate/code/{keys.digest(series.suite, series.variant, identity)}"


def arrival_folder(role: Role) -> str:
    return f"{keys.INDEX}/{role}/arrivals"


def arrival_key(ref: RunRef) -> str:
    time_id_commit = stem(ref.key).split("~")[:3]
    name = "~".join([*time_id_commit, _short(ref.series.suite), _short(ref.series.variant)])
    return f"{arrival_folder(ref.role)}/{name}"


def parse_arrival(name: str, role: Role) -> Arrival | None:
    try:
        countdown, run_id, commit, suite, variant = name.split("~")
        return Arrival(countdown, keys.decode(run_id), keys.decode(commit), suite, variant, role)
    except ValueError:
        return None


def manifest_key(key: str) -> str:
    """The place in its manifest of one of main's runs, a review or a policy, or of a folder of them."""
    folder, manifest, suffix = next(each for each in _MANIFESTS if key.startswith(each[0]))
    return manifest + key.removeprefix(folder).removesuffix(suffix)


def listed_key(entry_key: str) -> str:
    """The record that an entry of a manifest stands for."""
    folder, manifest, suffix = next(each for each in _MANIFESTS if entry_key.startswith(each[1]))
    return f"{folder}{entry_key.removeprefix(manifest)}{suffix}"


def _short(name: str) -> str:
    return keys.digest(name)[:12]

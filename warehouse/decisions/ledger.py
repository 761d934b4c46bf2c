"""The decisions in a warehouse: verdicts, reviews and policies. Each is added once and never changed.

A review or a policy enters a manifest once it is stored, so that its loss is noticed. Version 0.1.0 kept none, so
the timeline and the newest verdicts bear witness too.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from shlex import quote
from typing import NamedTuple, TypeVar

from regate.datasets.support.errors import RegateError
from regate.warehouse.decisions.documents import (
    is_document,
    parse_document,
    read_document,
    read_documents,
    store_document,
)
from regate.warehouse.decisions.records import (
    PolicyRecord,
    ScoreReview,
    TryoutRecord,
    VerdictLabel,
    VerdictRecord,
    VerdictRef,
    VerdictReview,
)
from regate.warehouse.records import Code, Series
from regate.warehouse.runs import indexes
from regate.warehouse.runs.catalog import series_in
from regate.warehouse.storage import keys
from regate.warehouse.storage.errors import (
    ConflictError,
    DamagedFileError,
    LostDecisionError,
    MissingFileError,
    NewerFormatError,
)
from regate.warehouse.storage.interface import Entry, Storage, concurrently, place

Review = TypeVar("Review", VerdictReview, ScoreReview, TryoutRecord)
_Kept = VerdictRecord | VerdictReview | ScoreReview | TryoutRecord | PolicyRecord

_VERDICT_NAME = re.compile(r"(\d{18})~(\w+)~([^~]+)~([^~]+)\.json")
_LAST_VERSION = 999_999_999
_POLICY_KEY = re.compile(rf"{keys.POLICIES}/suite=([^/]+)/\d{{9}}~v(\d+)\.json")
_TAKING_BACK = ("regression", "missed")


class Note(NamedTuple):
    """A review in the timeline. It is noted first, so its writer may have died before storing it."""

    key: str
    review_key: str
    countdown: str
    subject: str
    label: str


class Ledger:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def store_verdict(self, verdict: VerdictRecord) -> None:
        if not store_document(self.storage, verdict_key(verdict), verdict):
            raise ConflictError(f"A different verdict is already stored under the id {verdict.verdict_id}.")

    def verdicts(self, series: Series) -> Iterator[VerdictRef]:
        """Newest first, fetched only as far as they are used."""
        for entry in self.storage.files(verdict_folder(series)):
            if ref := verdict_ref(entry, series):
                yield ref

    def decided_series(self) -> list[Series]:
        """Those that have a verdict."""
        return series_in(self.storage, keys.VERDICTS)

    def all_verdicts(self) -> list[VerdictRef]:
        refs = [ref for series in self.decided_series() for ref in self.verdicts(series)]
        return sorted(refs, key=lambda ref: ref.created_at, reverse=True)

    def read_verdict(self, ref: VerdictRef) -> VerdictRecord:
        verdict = read_document(self.storage, Entry(ref.key, ref.size), VerdictRecord)
        if verdict_key(verdict) != ref.key:
            raise DamagedFileError(place(self.storage, ref.key), "it holds another verdict than its name says")
        return verdict

    def read_verdicts(self, refs: Iterable[VerdictRef]) -> list[VerdictRecord]:
        return concurrently(self.storage, self.read_verdict, refs)

    def find_verdict(self, verdict_id: str) -> VerdictRecord:
        refs = self._verdicts_named(f"~{keys.encode(verdict_id)}~")
        found = [ref for ref in refs if ref.verdict_id == verdict_id]
        if not found:
            raise RegateError(f"There is no verdict {verdict_id} in {self.storage.location}.")
        if len(found) > 1:  # choosing one would let a pull request put its own findings under a reviewer's pen
            raise ConflictError(f"Several verdicts have the id {verdict_id}: {', '.join(ref.key for ref in found)}.")
        return self.read_verdict(found[0])

    def verdicts_of_run(self, run_id: str) -> list[VerdictRecord]:
        """Newest first."""
        refs = self._verdicts_named(f"~{keys.encode(run_id)}.json")
        return self.read_verdicts(sorted(refs, key=lambda ref: ref.created_at, reverse=True))

    def _verdicts_named(self, part: str) -> list[VerdictRef]:
        return [
            ref
            for series in self.decided_series()
            for entry in self.storage.files(verdict_folder(series))
            if part in entry.key and (ref := verdict_ref(entry, series))
        ]

    def store_review(self, review: VerdictReview | ScoreReview | TryoutRecord) -> None:
        if isinstance(review, VerdictReview):
            self.storage.create(timeline_key(review), b"")
        if not store_document(self.storage, _review_key(review), review):
            raise ConflictError(f"A different review is already stored under the id {review.review_id}.")
        self.storage.create(indexes.manifest_key(_review_key(review)), b"")

    def verdict_reviews(self, series: Series) -> list[VerdictReview]:
        """Newest first, like every list of reviews."""
        return self._reviews(self.storage.walk(f"{review_folder(series)}/verdicts"), VerdictReview)

    def score_reviews(self, series: Series) -> list[ScoreReview]:
        return self._reviews(self.storage.files(f"{review_folder(series)}/scores"), ScoreReview)

    def tryouts(self, series: Series) -> list[TryoutRecord]:
        return self._reviews(self.storage.files(f"{review_folder(series)}/tryouts"), TryoutRecord)

    def all_reviews(self) -> list[VerdictReview | ScoreReview]:
        reviews: list[VerdictReview | ScoreReview] = []
        for series in series_in(self.storage, keys.REVIEWS):
            reviews += [*self.verdict_reviews(series), *self.score_reviews(series)]
        return sorted(reviews, key=lambda review: review.created_at, reverse=True)

    def reviews_of(self, series: Series, code: Code, run_id: str) -> list[VerdictReview]:
        """The reviews of this code: of its head tree, else its tree or commit. For dirty or unknown code, the run's."""
        folder = f"{review_folder(series)}/verdicts/{_subject(code, run_id)}"
        entries = list(self.storage.files(folder))
        present = {entry.key for entry in entries}
        due = [f"{folder}/{name}.json" for name in self.storage.names(indexes.manifest_key(folder))]
        self._require(self._lost(due, present, self.timeline(series) if present - set(due) else ()))
        return self._reviews(entries, VerdictReview)

    def timeline(self, series: Series) -> Iterator[Note]:
        """Newest first, fetched only as far as it is used."""
        folder = review_folder(series)
        for name in self.storage.names(f"{folder}/timeline"):
            if len(parts := name.split("~")) == 4:
                time, review_id, subject, label = parts
                review_key = f"{folder}/verdicts/{subject}/{time}~{review_id}.json"
                yield Note(f"{folder}/timeline/{name}", review_key, time, subject, label)

    def trade_offs(self, series: Series, since: datetime) -> list[VerdictReview]:
        return self.reviews_since(series, since, "trade_off")

    def reviews_since(self, series: Series, since: datetime, *labels: VerdictLabel) -> list[VerdictReview]:
        """Those with one of these labels, and any later review of the same code, which may take one back."""
        oldest = keys.countdown(since)
        accepted, wanted = set(), list[Note]()
        for note in reversed(list(takewhile(lambda note: note.countdown <= oldest, self.timeline(series)))):
            if note.label in labels or note.subject in accepted:
                accepted.add(note.subject)
                wanted.insert(0, note)
        due = [note.review_key for note in wanted]
        entries = list(filter(None, concurrently(self.storage, self.storage.find, due)))
        self._require(self._lost(due, {entry.key for entry in entries}, wanted))
        return self._reviews(entries, VerdictReview)

    def lost_decisions(self) -> list[str]:
        """The keys of the reviews and policies that were stored, and are no longer there."""
        listed = {entry.key for top in (keys.REVIEWS, keys.POLICIES) for entry in self.storage.walk(top)}
        manifests = (f"{indexes.REVIEW_MANIFEST}/", f"{indexes.POLICY_MANIFEST}/")
        due = [indexes.listed_key(key) for key in listed if key.startswith(manifests) and "/." not in key]
        notes = (note for series in series_in(self.storage, keys.REVIEWS) for note in self.timeline(series))
        lost = set(self._lost(due, listed, notes))
        for suite in {series.suite for series in self.decided_series()}:
            lost.update(self._newest_policy(suite)[1])
        return sorted(lost)

    def _lost(self, due: Iterable[str], present: set[str], notes: Iterable[Note] = ()) -> list[str]:
        """Each is looked for again, since it may have been stored between the two listings."""
        recorded = [key for key in due if key not in present and self._is_recorded(key)]
        # After an approval that is in the manifest, a taking-back that is not was never finished.
        unrecorded = [key for key, approval in _absent_takings_back(notes, present) if not self._is_recorded(approval)]
        return [key for key in (*recorded, *unrecorded) if self.storage.get(key) is None]

    def _is_recorded(self, key: str) -> bool:
        return self.storage.get(indexes.manifest_key(key)) is not None

    def _require(self, lost: list[str]) -> None:
        if lost:
            raise loss_of(self.storage, lost[0])

    def _reviews(self, entries: Iterable[Entry], kind: type[Review]) -> list[Review]:
        newest_first = sorted(filter(is_document, entries), key=lambda entry: entry.name)
        return read_documents(self.storage, newest_first, kind)

    def store_policy(self, policy: PolicyRecord) -> None:
        if not 1 <= policy.version <= _LAST_VERSION:
            raise RegateError(f"Policy versions count from 1, so {policy.version} cannot be stored.")
        if not store_document(self.storage, _policy_key(policy.suite, policy.version), policy):
            raise ConflictError(
                f"Someone else has just saved version {policy.version} of the policy for {policy.suite}. "
                "Look at it, then save again."
            )
        self.storage.create(indexes.manifest_key(_policy_key(policy.suite, policy.version)), b"")

    def policy(self, suite: str, version: int | None = None) -> PolicyRecord | None:
        """That version, or the newest. None when there is none. An older one never stands in for one that is lost."""
        if version is None:
            entry, lost = self._newest_policy(suite)
            self._require(lost)
        else:
            entry = self.storage.find(_policy_key(suite, version))
        return read_document(self.storage, entry, PolicyRecord) if entry else None

    def _newest_policy(self, suite: str) -> tuple[Entry | None, list[str]]:
        """The newest that is present, and the key of a version that is known to have followed it."""
        folder = policy_folder(suite)
        entries = list(self.storage.walk(keys.POLICIES))  # one listing gives both the policies and their manifest
        newest = next((entry for entry in entries if entry.key.startswith(f"{folder}/") and is_document(entry)), None)
        manifest = f"{indexes.manifest_key(folder)}/"
        recorded = (indexes.listed_key(entry.key) for entry in entries if entry.key.startswith(manifest))
        due = next(filter(policy_named, recorded), None)
        if due is None:
            variants = [series for series in self.decided_series() if series.suite == suite]
            version = max(concurrently(self.storage, self._last_version_used, variants), default=0)
            due = _policy_key(suite, version) if 0 < version < _LAST_VERSION else None
        lost = [due] if due and (newest is None or due < newest.key) else []
        return newest, [key for key in lost if self.storage.get(key) is None]

    def _last_version_used(self, series: Series) -> int:
        with suppress(DamagedFileError, MissingFileError, NewerFormatError):  # a pull request may have written it
            for ref in self.verdicts(series):
                return self.read_verdict(ref).policy_version
        return 0

    def policies(self, suite: str) -> list[PolicyRecord]:
        """Newest first."""
        entries = list(filter(is_document, self.storage.files(policy_folder(suite))))
        return read_documents(self.storage, entries, PolicyRecord)

    def all_policies(self) -> list[PolicyRecord]:
        return read_documents(self.storage, list(filter(is_document, self.storage.walk(keys.POLICIES))), PolicyRecord)


def _absent_takings_back(notes: Iterable[Note], present: set[str]) -> Iterator[tuple[str, str]]:
    """The key of each, with that of the approval which would stand again without it."""
    absent: dict[str, list[str]] = {}  # by folder, which is that of one code
    taken_back = set()
    for note in notes:
        if (folder := note.review_key.rpartition("/")[0]) in taken_back:
            continue
        if note.label in _TAKING_BACK and note.review_key in present:
            taken_back.add(folder)
        elif note.label in _TAKING_BACK:
            absent.setdefault(folder, []).append(note.review_key)
        elif note.label != "infrastructure" and note.review_key in present:
            yield from ((key, note.review_key) for key in absent.pop(folder, []))


def policy_named(key: str) -> tuple[str, int] | None:
    """The suite and the version, if the key is a policy's."""
    return (keys.decode(found[1]), int(found[2])) if (found := _POLICY_KEY.fullmatch(key)) else None


def review_named(key: str) -> str:
    return keys.decode(key.rpartition("~")[2].removesuffix(".json"))


def loss_of(storage: Storage, key: str) -> LostDecisionError:
    if policy := policy_named(key):
        what, options = (
            f"Version {policy[1]} of the policy for {policy[0]}",
            f"--suite {quote(policy[0])} --policy {policy[1]}",
        )
    else:
        what, options = f"The review {review_named(key)}", f"--review {quote(review_named(key))}"
    return LostDecisionError(what, place(storage, key), options)


def verified_decision(storage: Storage, entry: Entry) -> _Kept:
    """What the file holds now, whatever the cache has, if that is what its name says."""
    where, data = place(storage, entry.key), storage.get(entry.key)
    if data is None:
        raise MissingFileError(where)
    decision: _Kept
    if entry.key.startswith(keys.VERDICTS):
        key = verdict_key(decision := parse_document(data, VerdictRecord, where))
    elif entry.key.startswith(keys.POLICIES):
        decision = parse_document(data, PolicyRecord, where)
        key = _policy_key(decision.suite, decision.version)
    elif "/tryouts/" in entry.key:
        key = _review_key(decision := parse_document(data, TryoutRecord, where))
    elif "/scores/" in entry.key:
        key = _review_key(decision := parse_document(data, ScoreReview, where))
    else:
        key = _review_key(decision := parse_document(data, VerdictReview, where))
    if key != entry.key:
        raise DamagedFileError(where, "it holds something other than its name says")
    return decision


def verdict_folder(series: Series) -> str:
    return f"{keys.VERDICTS}/{keys.series_name(series)}"


def review_folder(series: Series) -> str:
    return f"{keys.REVIEWS}/{keys.series_name(series)}"


def policy_folder(suite: str) -> str:
    return f"{keys.POLICIES}/suite={keys.checked(suite, 'suite name')}"


def verdict_key(verdict: VerdictRecord) -> str:
    ids = f"{keys.checked(verdict.verdict_id, 'verdict id')}~{keys.checked(verdict.run_id, 'run id')}"
    return f"{verdict_folder(verdict.series)}/{keys.countdown(verdict.created_at)}~{verdict.outcome}~{ids}.json"


def verdict_ref(entry: Entry, series: Series) -> VerdictRef | None:
    if not (found := _VERDICT_NAME.fullmatch(entry.name)):
        return None
    try:
        return VerdictRef(
            key=entry.key,
            series=series,
            created_at=keys.moment_of(found[1]),
            outcome=found[2],
            verdict_id=keys.decode(found[3]),
            run_id=keys.decode(found[4]),
            size=entry.size,
        )
    except ValueError:
        return None


def timeline_key(review: VerdictReview) -> str:
    subject = _subject(review.code, review.run_id)
    return f"{review_folder(review.series)}/timeline/{_review_name(review)}~{subject}~{review.label}"


def _review_key(review: VerdictReview | ScoreReview | TryoutRecord) -> str:
    folder = (
        f"verdicts/{_subject(review.code, review.run_id)}" if isinstance(review, VerdictReview) else f"{review.kind}s"
    )
    return f"{review_folder(review.series)}/{folder}/{_review_name(review)}.json"


def _review_name(review: VerdictReview | ScoreReview | TryoutRecord) -> str:
    return f"{keys.countdown(review.created_at)}~{keys.checked(review.review_id, 'review id')}"


def _subject(code: Code, run_id: str) -> str:
    identity = None if code.dirty else code.head_tree or code.tree or code.head_commit or code.commit
    return keys.digest("code", identity) if identity else keys.digest("run", run_id)


def _policy_key(suite: str, version: int) -> str:
    return f"{policy_folder(suite)}/{_LAST_VERSION - version:09d}~v{version}.json"

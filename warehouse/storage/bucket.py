"""Storage on S3. A file is created by a conditional PUT, and read through the cache in blocks counted from its end."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import boto3
import pyarrow as pa
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from regate.datasets.support.errors import RegateError
from regate.warehouse.storage import keys
from regate.warehouse.storage.cache import Blocks, Cache, cache_folder
from regate.warehouse.storage.errors import MissingFileError, StorageError
from regate.warehouse.storage.interface import BLOCK_BYTES, WAITING_WORKERS, Entry

FIRST_PAGE = 200  # most listings stop early, and a page takes as long to parse as it is long
JUST_FETCHED_SECONDS = 10
STAMP_SECONDS = 2  # the queries of one page share one look
DEEP_LOOK_SECONDS = 60
CONFLICT_RETRIES = 5
BROKEN_DOWNLOAD_RETRIES = 2  # boto3 retries a request, but not the reading of its body


class Bucket:
    workers = WAITING_WORKERS
    has_roles = True

    def __init__(self, location: str) -> None:
        self._bucket, _, prefix = location[len("s3://") :].partition("/")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]+", self._bucket):
            raise RegateError(f"{location} names no bucket. Write s3://BUCKET/PREFIX.")
        if self._bucket.endswith("--x-s3"):
            raise RegateError(f"{location} is a directory bucket, which lists in no order. Use an ordinary one.")
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self.location = f"s3://{self._bucket}/{self._prefix}".rstrip("/")
        config = Config(
            max_pool_connections=2 * self.workers, connect_timeout=5, read_timeout=30, retries={"mode": "standard"}
        )
        try:
            self._client = boto3.Session().client("s3", config=config)
        except (BotoCoreError, ValueError) as error:
            raise StorageError(f"Cannot open the warehouse {self.location} with these AWS settings: {error}") from error
        self.cache_root = cache_folder(self._client.meta.endpoint_url, self.location)
        self._cache = Cache(self.cache_root / "files")
        self._fetched: dict[str, tuple[float, Entry]] = {}
        self._stamps: dict[str, tuple[float, str]] = {}
        self._deep_stamps: dict[str, tuple[float, str, str]] = {}

    def create(self, key: str, data: bytes) -> bool:
        with self._explained(f"write {key} to", "s3:PutObject"):
            retries = 0
            while True:
                try:
                    self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=data, IfNoneMatch="*")
                except ClientError as error:
                    if _code(error) == "PreconditionFailed":
                        return False
                    if (
                        _code(error) not in ("ConditionalRequestConflict", "OperationAborted")
                        or retries == CONFLICT_RETRIES
                    ):
                        raise
                    time.sleep(0.05 * 2**retries)  # another PUT or DELETE of this key was under way
                    retries += 1
                else:
                    self._changed(key)
                    return True

    def files(self, folder: str) -> Iterator[Entry]:
        seen = []
        for page in self._pages(folder, Delimiter="/"):
            entries = self._entries(page)
            seen += [entry.key for entry in entries]
            yield from entries
        self._cache.keep_only(folder, seen)

    def names(self, folder: str) -> Iterator[str]:
        return (entry.name for entry in self.files(folder))

    def folders(self, folder: str) -> list[str]:
        found = [
            item["Prefix"] for page in self._pages(folder, Delimiter="/") for item in page.get("CommonPrefixes", ())
        ]
        return [prefix[len(self._prefix) : -1] for prefix in found]

    def walk(self, folder: str) -> Iterator[Entry]:
        for page in self._pages(folder):
            yield from self._entries(page)

    def find(self, key: str) -> Entry | None:
        """Asks with a GET, since a file that is looked for is then read."""
        when, entry = self._fetched.get(key, (0.0, None))
        if entry and time.monotonic() - when < JUST_FETCHED_SECONDS:
            return entry
        if (found := self._get(key, f"-{BLOCK_BYTES}")) is None:
            self.forget(key)
            return None
        self._keep(found[0], 0, found[1])
        return found[0]

    def get(self, key: str) -> bytes | None:
        found = self._get(key)
        return None if found is None else found[1]

    def open(self, entry: Entry) -> pa.NativeFile:
        if entry.size <= BLOCK_BYTES:
            return pa.BufferReader(self._block(entry, 0))
        if whole := self._cache.find(entry.key, _part(entry, "whole")):
            return pa.OSFile(str(whole))
        return pa.PythonFile(Blocks(entry.size, BLOCK_BYTES, partial(self._block, entry)), "r")

    def local_path(self, entry: Entry) -> Path:
        part = _part(entry, 0 if entry.size <= BLOCK_BYTES else "whole")
        if path := self._cache.find(entry.key, part):
            return path
        if (data := self.get(entry.key)) is None:
            raise MissingFileError(f"{self.location}/{entry.key}")
        try:
            return self._cache.add(entry.key, part, data)
        except OSError as error:
            raise StorageError(
                f"Cannot write to the cache {self.cache_root}: {error.strerror}. XDG_CACHE_HOME moves it."
            ) from error

    def forget(self, key: str) -> bool:
        self._fetched.pop(key, None)
        return self._cache.forget(key)

    def remove(self, key: str) -> None:
        with self._explained(f"delete {key} from", "s3:DeleteObject"):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)
        self._changed(key)
        self.forget(key)

    def stamp(self, folder: str) -> str:
        """New files sort first. A change beyond the first page shows within a minute."""
        when, stamp = self._stamps.get(folder, (0.0, ""))
        if not stamp or time.monotonic() - when > STAMP_SECONDS:
            stamp = self._fresh_stamp(folder)
            self._stamps[folder] = time.monotonic(), stamp
        return stamp

    def _fresh_stamp(self, folder: str) -> str:
        pages = self._pages(folder, Delimiter="/")
        page = next(pages)
        first = keys.digest(*(entry.key for entry in self._entries(page)))
        when, known_first, rest = self._deep_stamps.get(folder, (0.0, "", ""))
        if first != known_first or time.monotonic() - when > DEEP_LOOK_SECONDS:
            rest = keys.digest(*(entry.key for page in pages for entry in self._entries(page)))
            self._deep_stamps[folder] = time.monotonic(), first, rest
        return first + rest

    def _changed(self, key: str) -> None:
        for stamps in (self._stamps, self._deep_stamps):
            stamps.pop(key.rpartition("/")[0], None)

    def _pages(self, folder: str, **options: Any) -> Iterator[Any]:
        options |= {"Bucket": self._bucket, "Prefix": f"{self._prefix}{folder}/", "MaxKeys": FIRST_PAGE}
        while True:
            with self._explained("list", "s3:ListBucket"):
                page = self._client.list_objects_v2(**options)
            yield page
            if not page.get("IsTruncated"):
                return
            options |= {"ContinuationToken": page["NextContinuationToken"], "MaxKeys": 1000}

    def _entries(self, page: Any) -> list[Entry]:
        objects = [item for item in page.get("Contents", ()) if not item["Key"].endswith("/")]
        return [Entry(item["Key"][len(self._prefix) :], item["Size"], item.get("ETag", "")) for item in objects]

    def _get(self, key: str, span: str = "", retries: int = BROKEN_DOWNLOAD_RETRIES) -> tuple[Entry, bytes] | None:
        options: Any = {"Range": f"bytes={span}"} if span else {}
        with self._explained(f"read {key} from", "s3:GetObject and s3:ListBucket"):
            try:
                response = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key, **options)
            except ClientError as error:
                if _code(error) == "NoSuchKey":
                    return None
                if _code(error) == "InvalidRange":
                    return Entry(key, 0), b""
                raise
            try:
                data = response["Body"].read()
            except BotoCoreError:
                if not retries:
                    raise
                return self._get(key, span, retries - 1)
        size = int(response.get("ContentRange", "").rpartition("/")[2] or len(data))
        return Entry(key, size, response.get("ETag", "")), data

    def _block(self, entry: Entry, number: int) -> bytes:
        if path := self._cache.find(entry.key, _part(entry, number)):
            with suppress(OSError):
                return path.read_bytes()
        end = entry.size - number * BLOCK_BYTES
        span = f"{max(0, end - BLOCK_BYTES)}-{end - 1}" if entry.size > BLOCK_BYTES else ""
        if (found := self._get(entry.key, span)) is None:
            raise MissingFileError(f"{self.location}/{entry.key}")
        self._keep(found[0], number, found[1])
        return found[1]

    def _keep(self, entry: Entry, number: int, data: bytes) -> None:
        self._fetched[entry.key] = time.monotonic(), entry
        with suppress(OSError):  # a full or read-only cache costs requests, and nothing else
            self._cache.add(entry.key, _part(entry, number), data)

    @contextmanager
    def _explained(self, action: str, permission: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise StorageError(f"Cannot {action} the warehouse {self.location}: {_cause(error, permission)}") from error


def _part(entry: Entry, block: int | str) -> str:
    # Every other name holds a time or a checksum. A policy's can come back with new content in a rebuilt warehouse.
    stamp = keys.digest(entry.stamp) if entry.key.startswith(keys.POLICIES) else ""
    return f"{entry.size}-{stamp}-{block}"


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _cause(error: BotoCoreError | ClientError, permission: str) -> str:
    if isinstance(error, NoCredentialsError):
        return "no AWS credentials were found. Sign in, or set AWS_PROFILE."
    if not isinstance(error, ClientError):
        return f"{str(error).rstrip('.')}."
    message = error.response.get("Error", {}).get("Message", "").rstrip(".")
    if _code(error) in ("AccessDenied", "403") and "kms:" not in message:  # S3's own words name a key's permission
        return f"access was denied. The role needs {permission} there."
    if _code(error) == "NoSuchBucket":
        return "the bucket does not exist."
    return f"S3 answered {_code(error)}: {message}."

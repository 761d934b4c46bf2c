"""The recordings of a run of main. They lie beside it in a file of their own, which only playback reads."""

import json
import zlib
from collections.abc import Mapping, Sequence

from regate.warehouse.records import RunRef
from regate.warehouse.runs.indexes import stem
from regate.warehouse.storage import keys
from regate.warehouse.storage.interface import Storage

# Only main may write here, and deleting a run removes whatever the index has under its stem.
FOLDER = f"{keys.INDEX}/baseline/recordings"


def recordings_key(ref: RunRef) -> str:
    return f"{FOLDER}/{keys.series_name(ref.series)}/{stem(ref.key)}"


def store_recordings(storage: Storage, ref: RunRef, recordings: Mapping[str, Sequence[bytes]]) -> None:
    """A checksum, a line of JSON with each scenario's sizes, and then the recordings."""
    sizes = json.dumps({id_: list(map(len, each)) for id_, each in recordings.items()}).encode()
    content = b"".join([sizes, b"\n", *(recording for each in recordings.values() for recording in each)])
    storage.create(recordings_key(ref), b"%08x%b" % (zlib.crc32(content), content))


def read_recordings(storage: Storage, ref: RunRef) -> dict[str, list[bytes]]:
    """By scenario id. A file that is missing or damaged holds none, so that every scenario is run live."""
    data = storage.get(recordings_key(ref)) or b""
    if b"\n" not in data or data[:8] != b"%08x" % zlib.crc32(memoryview(data)[8:]):
        return {}
    at = data.index(b"\n") + 1
    found: dict[str, list[bytes]] = {}
    for id_, sizes in json.loads(data[8:at]).items():
        for size in sizes:
            found.setdefault(id_, []).append(data[at : at + size])
            at += size
    return found


def copy_recordings(source: Storage, target: Storage, ref: RunRef) -> None:
    if not target.find(key := recordings_key(ref)) and (data := source.get(key)):
        target.create(key, data)

"""A verdict, review or policy as one line of JSON that carries its format version and ends in its checksum."""

import json
import zlib
from typing import TypeVar

from regate.warehouse.records import FORMAT_VERSION, Record
from regate.warehouse.storage.errors import DamagedFileError, NewerFormatError
from regate.warehouse.storage.interface import Entry, Storage, afresh_if_damaged, concurrently, place
from regate.warehouse.storage.keys import is_record

Document = TypeVar("Document", bound=Record)

_CHECKSUM = b',"crc":'


def store_document(storage: Storage, key: str, record: Record) -> bool:
    """False when a different document has the key."""
    fields = {"format_version": FORMAT_VERSION, **record.model_dump(mode="json")}
    body = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").removesuffix(b"}")
    data = b'%s%s"%08x"}\n' % (body, _CHECKSUM, zlib.crc32(body))
    return storage.create(key, data) or storage.get(key) == data


def parse_document(data: bytes, kind: type[Document], where: str) -> Document:
    try:
        fields = json.loads(data)
        if not isinstance(fields, dict) or not isinstance(version := fields.pop("format_version", None), int):
            raise ValueError("it has no format version")
        if version > FORMAT_VERSION:
            raise NewerFormatError(where, version)
        if "crc" in fields and fields.pop("crc") != f"{zlib.crc32(data.rpartition(_CHECKSUM)[0]):08x}":
            raise ValueError("its content does not match its checksum")
        return kind.model_validate(fields)
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(where, error) from error


def read_document(storage: Storage, entry: Entry, kind: type[Document]) -> Document:
    def read() -> Document:
        with storage.open(entry) as file:
            return parse_document(file.read(), kind, place(storage, entry.key))

    return afresh_if_damaged(storage, entry.key, read)


def read_documents(storage: Storage, entries: list[Entry], kind: type[Document]) -> list[Document]:
    return concurrently(storage, lambda entry: read_document(storage, entry, kind), entries)


def is_document(entry: Entry) -> bool:
    return is_record(entry.key)

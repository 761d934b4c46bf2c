"""Undoing a body's compression and chunking, piece by piece."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable
from typing import Any

Decoder = Callable[[bytes], bytes]


def decompressor(content_encoding: str) -> Decoder:
    """It raises on what it cannot decode."""
    names = [name.strip() for name in reversed(content_encoding.lower().split(","))]
    if not (names := [name for name in names if name not in ("", "identity")]):
        return bytes
    steps: list[Decoder] = []

    def decompress(data: bytes) -> bytes:
        for index, name in enumerate(names):
            if not data:
                break
            if index == len(steps):
                steps.append(_step(name, data))
            data = steps[index](data)
        return data

    return decompress


def _step(name: str, first: bytes) -> Decoder:
    # A client asks only for what it can decode, so it has imported the library already.
    if name == "br":
        brotli = (sys.modules.get("brotli") or sys.modules["brotlicffi"]).Decompressor()
        process: Decoder = getattr(brotli, "process", None) or brotli.decompress
        return process
    if name in ("gzip", "x-gzip"):
        return _frames(lambda: zlib.decompressobj(zlib.MAX_WBITS | 16))
    if name == "deflate":  # some servers leave out zlib's header
        return zlib.decompressobj(zlib.MAX_WBITS if first[0] & 0x0F == 8 else -zlib.MAX_WBITS).decompress
    if name == "zstd":
        zstd = sys.modules.get("compression.zstd") or sys.modules.get("backports.zstd")
        return _frames(
            zstd.ZstdDecompressor if zstd else lambda: sys.modules["zstandard"].ZstdDecompressor().decompressobj()
        )
    raise ValueError(f"unknown content encoding {name}")


def _frames(new: Callable[[], Any]) -> Decoder:
    """A stream may be compressed as several frames, each of which needs a new decompressor."""
    frame = new()

    def decompress(data: bytes) -> bytes:
        nonlocal frame
        plain = b""
        while data:
            if frame.eof:
                frame = new()
            plain += frame.decompress(data)
            data = frame.unused_data if frame.eof else b""
        return plain

    return decompress


class Dechunker:
    """Reads HTTP/1.1's chunked transfer coding."""

    def __init__(self) -> None:
        self.ended = False
        self._pending = b""
        self._left = 0

    def feed(self, data: bytes) -> bytes:
        data, at, pieces = self._pending + data, 0, []
        while at < len(data) and not self.ended:
            if self._left:
                pieces.append(data[at : at + self._left])
                at += len(pieces[-1])
                self._left -= len(pieces[-1])
                continue
            end = data.find(b"\n", at)
            if end < 0:
                break
            size, at = data[at:end].partition(b";")[0].strip(), end + 1
            if size:  # else the line break after a chunk
                self._left = int(size, 16)
                self.ended = not self._left
        self._pending = data[at:]
        return b"".join(pieces)

"""Streamlit's sign-in is a signed cookie, good for 30 days whatever happens. This keeps which ones have ended."""

import json
import time
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from regate.datasets.support.commandline import notice

FOLDER = Path(".streamlit", "signed-out")


class SignOuts:
    """A file for each, so that they outlast a restart and hold for every dashboard started in this folder."""

    def __init__(self, folder: Path = FOLDER) -> None:
        self._folder = folder.absolute()
        self._kept: dict[str, int] = {}

    def end(self, claims: Mapping[str, Any]) -> None:
        """This sign-in, and the person's earlier ones on other devices."""
        marks = dict.fromkeys(_names(claims), int(time.time()))
        self._kept |= marks
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            for name, moment in marks.items():
                (self._folder / name).write_text(str(moment), encoding="ascii")
        except OSError as error:
            notice(f"A sign-out holds only until the dashboard restarts, as {self._folder} cannot be written: {error}")

    def has_ended(self, claims: Mapping[str, Any]) -> bool:
        person, sign_in = map(self._when, _names(claims))
        return bool(sign_in) or claims.get("iat", 0) < person

    def _when(self, name: str) -> int:
        try:
            stored = int((self._folder / name).read_text(encoding="ascii"))
        except (OSError, ValueError):
            stored = 0
        return max(stored, self._kept.get(name, 0))


def _names(claims: Mapping[str, Any]) -> list[str]:
    """Of the person, and of this one sign-in."""
    person = [claims.get("iss"), claims.get("sub")]
    sign_in = [*person, claims.get("nonce"), claims.get("iat")]
    return [sha256(json.dumps(parts).encode()).hexdigest() for parts in (person, sign_in)]

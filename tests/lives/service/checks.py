"""A simulated judge, whose scores depend on its own code, a helper module and a prompt file."""

from pathlib import Path

import marking


def correct(attempt):
    word = attempt.response.split(": ")[1]  # raises on a garbled answer
    accepted = [*Path(__file__).with_name("rubric.txt").read_text().split(), "fine"]
    return marking.is_among(word, accepted)

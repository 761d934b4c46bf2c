"""Inspect's logs: one JSON document, or an `.eval` archive with a document for each sample."""

import hashlib
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from regate.collector.importers.calls import as_cell
from regate.collector.importers.harnesses.cases import (
    Grade,
    HarnessCase,
    Results,
    crashed,
    id_from,
    milliseconds,
    unscored,
)
from regate.collector.importers.source import LARGEST_FILE, LARGEST_JSON, Source, check_size, parse_json
from regate.collector.messages.bodies import messages_of_turn
from regate.collector.messages.parts import read_call
from regate.collector.messages.record import CallRecord, Completeness, merged, read_messages, tool_call
from regate.collector.traces.content import Message
from regate.collector.traces.spans import Document, items, mapping
from regate.datasets.support.errors import RegateError

LETTERS = {"C": "pass", "I": "fail", "P": 0.5, "N": "fail"}
SCORE_TEXT = re.compile(r"yes|no|true|false|pass|fail|correct|incorrect|-?\d*\.?\d+", re.IGNORECASE)
REQUEST = re.compile(r"\\nRequest:\\n.*\\n\}\\n\\n", re.DOTALL)  # in a model's error; its words are the user's
MOST_EPOCHS = 1000


def recognises(document: Document) -> bool:
    return "task" in mapping(document.get("eval"))


def read(documents: list[Document]) -> Results:
    if len(documents) > 1:
        raise ValueError("it holds several logs")
    return _results(documents[0], items(documents[0].get("samples")))


def read_archive(source: Source) -> Results:
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile
    import zlib

    def member(name: str) -> Document:
        check_size(f"{source.name} ({name})", archive.getinfo(name).file_size, LARGEST_JSON)
        return mapping(parse_json(archive.read(name).decode(), f"{source.name} ({name})")[0])

    try:
        with zipfile.ZipFile(source.path) as archive:
            check_size(
                f"{source.name}, unpacked,", sum(info.file_size for info in archive.infolist()), 4 * LARGEST_FILE
            )
            names = dict.fromkeys(archive.namelist())
            header = next((name for name in ("header.json", "_journal/start.json") if name in names), None)
            if header is None:
                raise RegateError(f"{source.name} is an archive, and neither an Inspect log nor a workbook. Unpack it.")
            samples = (member(name) for name in names if name.startswith("samples/") and name.endswith(".json"))
            return _results(member(header), samples)
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError) as error:
        raise RegateError(f"{source.name} is a damaged or unfinished archive ({error}).") from None


def _results(log: Document, samples: Iterable[Document]) -> Results:
    task, cases, questions = log["eval"], [], {}
    for sample in samples:
        cases.append(_case(sample))
        questions[sample["id"]] = _question(sample, cases[-1])
    if not cases:
        raise ValueError("it holds no samples. Run it without --no-log-samples")
    _name_gaps(cases, [scorer["name"] for scorer in items(task.get("scorers"))])
    epochs = min(mapping(task.get("config")).get("epochs") or 1, MOST_EPOCHS)
    found = {(case.scenario_id, case.trial) for case in cases}
    for sample_id in map(str, items(mapping(task.get("dataset")).get("sample_ids"))):
        absent = (n for n in range(epochs) if (sample_id, n) not in found)
        cases += [HarnessCase(sample_id, [unscored("The log lacks this sample.")], trial) for trial in absent]
    names = _by_question(questions) if _are_positions(list(questions), mapping(task.get("dataset"))) else {}
    cases.sort(key=lambda case: (case.scenario_id, case.trial))
    cases = [
        replace(case, scenario_id=names[case.scenario_id], position=case.scenario_id)
        if case.scenario_id in names
        else case
        for case in cases
    ]
    # Older logs count the samples that they planned, and do not name them.
    complete = log.get("status") == "success" and len(cases) >= (mapping(log.get("results")).get("total_samples") or 0)
    reducers = set(items(mapping(task.get("config")).get("epochs_reducer"))) - {"mean"}
    notice = (
        f"Inspect reduced the epochs by {', '.join(sorted(reducers))}. Here each is a trial, and their mean counts."
    )
    return Results(cases, complete, notices=[notice] if reducers and epochs > 1 else [])


def _are_positions(ids: list[Any], dataset: Document) -> bool:
    """Inspect counts from 1 where a dataset gives no ids, and does not record that it did."""
    planned = items(dataset.get("sample_ids")) or ids
    return all(type(each) is int and 1 <= each <= (dataset.get("samples") or len(planned)) for each in planned)


def _question(sample: Document, case: HarnessCase) -> tuple[str, str]:
    """Its words, and a digest of all else that tells it from another with the same words."""
    messages = [(message.get("role"), message.get("content")) for message in items(sample.get("input"))]
    rest = [messages, sorted(items(sample.get("choices"))), sample.get("metadata"), sample.get("files")]
    rest.append(None if sample.get("choices") else sample.get("target"))  # a letter moves when choices are shuffled
    digest = hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:8]
    return id_from(case.prompt) if case.prompt else "", digest


def _by_question(questions: dict[Any, tuple[str, str]]) -> dict[str, str]:
    sharing, names = Counter(words for words, _ in set(questions.values())), {}
    seen: Counter[str] = Counter()
    for position, (words, digest) in sorted(questions.items()):
        if name := f"{words} [{digest}]" if words and sharing[words] > 1 else words:
            seen[name] += 1
            names[str(position)] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return names


def _name_gaps(cases: list[HarnessCase], scorers: list[str]) -> None:
    """Put what has no score under the names of the scores that it stands in for."""
    scored = sorted({g.evaluator for case in cases for g in case.grades if g.evaluator and g.status is None})

    def named(grade: Grade) -> list[Grade]:
        if grade.status == "not_applicable" and grade.evaluator in scored:  # a label where others have a score
            return [unscored(grade.reason, grade.evaluator)]
        if grade.status == "unscored" and grade.evaluator and grade.evaluator not in scored:  # it may give several
            names = [name for name in scored if name.startswith(f"{grade.evaluator}/")]
        else:
            names = scorers if grade.evaluator is None and not scored else []
        return [replace(grade, evaluator=name) for name in names] or [grade]

    for case in cases:
        grades = case.grades or [unscored("The log holds no score for this sample.")]
        case.grades = [each for grade in grades for each in named(grade)]


def _case(sample: Document) -> HarnessCase:
    def resolved(value: Any) -> Any:
        """Long text is kept apart from the messages."""
        if isinstance(value, str) and value.startswith("attachment://"):
            return mapping(sample.get("attachments")).get(value.removeprefix("attachment://"), value)
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        return list(map(resolved, value)) if isinstance(value, list) else value

    messages, output = resolved(items(sample.get("messages"))), mapping(resolved(sample.get("output")))
    answers = [_text(choice["message"]) for choice in items(output.get("choices"))]
    prompt, usages = resolved(sample.get("input")), mapping(sample.get("model_usage")).values()
    return HarnessCase(
        str(sample["id"]),
        _grades(sample),
        int(sample.get("epoch", 1)) - 1,
        prompt=prompt if isinstance(prompt, str) else next((_text(m) for m in prompt if m["role"] == "user"), None),
        response=output.get("completion") or next(iter(answers), None),
        tool_calls=_tool_calls(messages, resolved(list(_call_events(items(sample.get("events")))))),
        latency_ms=milliseconds(sample.get("total_time")),
        input_tokens=sum(usage.get("input_tokens", 0) for usage in usages) or None,
        output_tokens=sum(usage.get("output_tokens", 0) for usage in usages) or None,
    )


def _text(message: Document) -> str:
    return Message("", message.get("content")).text


def _call_events(events: list[Any]) -> Iterator[Document]:
    """The agent's tool events and its models' outputs, at any depth, and none of a scorer's."""
    scoring: set[Any] = set()
    for event in map(mapping, events):
        if event.get("event") == "span_begin" and (
            "scorer" in str(event.get("type")) or event.get("parent_id") in scoring
        ):
            scoring.add(event.get("id"))
        elif event.get("event") == "step" and event.get("type") == "scorer":  # logs from before spans
            return
        elif event.get("span_id") not in scoring:
            if event.get("event") in ("tool", "model"):
                yield {key: value for key, value in event.items() if key not in ("input", "call", "events", "tools")}
            yield from _call_events(items(event.get("events")))


def _tool_calls(messages: list[Document], events: list[Document]) -> Any:
    """The messages lack a sub-agent's calls and those that were trimmed away, which the events still have."""
    ran = [
        tool_call(replace(read_call(event), error=mapping(event.get("error")).get("message")))
        for event in events
        if event["event"] == "tool"
    ]
    outputs = [output for event in events for output in messages_of_turn(event.get("output")).messages]
    if not (events or any(message.get("role") in ("assistant", "tool") for message in messages)):
        return None
    kept, coverage = read_messages(
        {**m, "content": _text(m) or None} if m.get("role") == "tool" else m for m in messages
    )
    calls = merged(kept or (), ran, read_messages(outputs).calls or ())
    return as_cell(CallRecord(calls, Completeness.COMPLETE if ran or outputs else coverage))


def _grades(sample: Document) -> list[Grade]:
    if sample.get("invalidation"):
        return [unscored("The sample was invalidated.")]
    if sample.get("error"):
        error = str(mapping(sample["error"]).get("message") or sample["error"])
        # A scorer's error is recorded just as the agent's is. Only the events tell that scoring had begun.
        before = takewhile(lambda event: event.get("event") != "error", items(sample.get("events")))
        if any("scorer" in str(event.get("type")) for event in before) or error.startswith("Cancelled"):
            return [replace(unscored(error), outage=_gave_up_on_a_model(sample, error) or None)]
        if _gave_up_on_a_model(sample, error):
            return [replace(unscored(error), outage=True)]
        return crashed(REQUEST.sub("", error))
    return [grade for name, score in mapping(sample.get("scores")).items() for grade in _scores(name, score)]


def _gave_up_on_a_model(sample: Document, error: str) -> bool:
    """Inspect tries a model's call again only after throttling or an outage, whatever the provider calls it."""
    calls = [event for event in items(sample.get("events")) if event.get("event") == "model"]
    return error.startswith("RetryError(") and bool(calls and calls[-1].get("error"))


def _scores(name: str, score: Document) -> Iterator[Grade]:
    value = score.get("value")
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _scores(f"{name}/{key}", {**score, "value": part})
    elif value is None or str(value).lower() == "nan":
        yield unscored(str(score.get("explanation") or score.get("reason") or "The scorer gave no score."), name)
    elif not isinstance(value, str) or SCORE_TEXT.fullmatch(value):
        yield Grade(name, value, score.get("explanation"))
    elif value in LETTERS:
        yield Grade(name, LETTERS[value], score.get("explanation"))
    else:
        yield Grade(name, status="not_applicable", reason=f"The label {value!r} is no score.")

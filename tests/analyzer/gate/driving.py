"""The commands as a user calls them, in this process."""

import csv
import json
import subprocess
from pathlib import Path

from click.testing import CliRunner

from regate.analyzer.commands import main as analyzer_command
from regate.collector.commands import main as collector_command

EXIT_CODES = {"pass": 0, "fail": 1, "review": 3, "unscored": 4}


def analyzer(*arguments):
    return CliRunner().invoke(analyzer_command, list(map(str, arguments)))


def collector(*arguments, exit_code=0):
    result = CliRunner().invoke(collector_command, list(map(str, arguments)))
    assert result.exit_code == exit_code, result.output
    return result


def gate(*arguments):
    """The JSON report, once its outcome is seen to agree with the exit code."""
    result = analyzer("gate", "--json", *arguments)
    assert result.exit_code != 2, result.output
    report = json.loads(result.stdout)
    assert result.exit_code == EXIT_CODES[report["outcome"]]
    return report


def import_rows(run_id, rows, *options, branch="change", exit_code=0):
    path = Path(".regate-rows.csv")
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    collector(
        "import", path, *(["--run-id", run_id] if run_id else []), "--branch", branch, *options, exit_code=exit_code
    )
    path.unlink()


def rows_of(scores, **columns):
    """From {scenario: [a score for each trial]}; None is a judge's error."""
    return [
        {"scenario_id": name, "trial": trial, "score": score, "error": "429 from the judge" if score is None else ""}
        | columns
        for name, trials in scores.items()
        for trial, score in enumerate(trials)
    ]


def import_run(run_id, scores, *options, branch="change", exit_code=0):
    import_rows(run_id, rows_of(scores), *options, branch=branch, exit_code=exit_code)


def import_main(scores, *options, runs=5, prefix="main"):
    for number in range(runs):
        import_run(f"{prefix}{number}", scores, *options, branch="main")


def steady(count=20, score=1, trials=3):
    return {f"s{number:02}": [score] * trials for number in range(count)}


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.strip()


def commit(name):
    """A commit that adds one file."""
    if not Path(".git").exists():
        git("init", "-q", "-b", "main")
    Path(name).write_text(name)
    git("add", name)
    git("commit", "-q", "-m", name)
    return git("rev-parse", "HEAD")

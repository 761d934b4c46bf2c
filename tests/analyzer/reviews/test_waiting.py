from types import SimpleNamespace

from regate.analyzer.reviews.verdicts import awaiting_review
from regate.warehouse.records import Code


def verdict(name, outcome, run_id=None, **code):
    return SimpleNamespace(verdict_id=name, outcome=outcome, run_id=run_id or name, code=Code(**code))


def test_only_a_changes_newest_undecided_grey_verdict_waits():
    newest_first = [
        verdict("fixed", "pass", pull_request=1),
        verdict("before-the-fix", "review", pull_request=1),
        verdict("open", "review", branch="a", commit="2"),
        verdict("older-push", "review", branch="a", commit="1"),
        verdict("decided", "review", pull_request=2),
        verdict("failed", "fail", pull_request=3),
        verdict("import-1", "review", branch="try"),
        verdict("import-2", "review", branch="try"),
        verdict("gated-twice", "review", "import-2", branch="try"),
    ]
    waiting = awaiting_review(newest_first, [SimpleNamespace(verdict_id="decided")])
    assert [each.verdict_id for each in waiting] == ["open", "import-1", "import-2"]

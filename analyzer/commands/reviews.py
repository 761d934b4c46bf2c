"""Commands on stored verdicts and scores: `approve`, `review` and `reproduce`."""

from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from regate.analyzer.commands import _options as options
from regate.analyzer.commands._options import author_option, opened, reason_option, say, signed
from regate.analyzer.commands.judges import last_option, pass_mark_option
from regate.datasets.support.commandline import GuardedCommand, GuardedGroup, warehouse_option
from regate.datasets.support.errors import RegateError

if TYPE_CHECKING:
    from regate.warehouse.decisions.records import ScoreReview, VerdictReview

_LABELS = click.Choice(["regression", "false-alarm", "trade-off", "infrastructure", "missed"], case_sensitive=False)


@click.group("review", cls=GuardedGroup)
def review_command() -> None:
    """Mark a verdict or a judge's score as right or wrong.

    \b
    Example:
      analyzer review verdict --as regression -m "Refunds really are skipped"
    """


@review_command.command("verdict")
@click.argument("verdict", required=False)
@click.option("--as", "label", type=_LABELS, required=True, help="What it was.")
@options.reason_option
@options.author_option
@warehouse_option
def verdict_command(verdict: str | None, label: Any, reason: str, author: str | None, location: str) -> None:
    """Say what a verdict turned out to be.

    VERDICT is a verdict's id or a run's, by default the newest verdict. A false alarm or a trade-off also accepts
    the stop. A regression or a miss takes earlier approvals of that code back.

    \b
    Example:
      analyzer review verdict new-prompt --as missed -m "Customers saw wrong totals"
    """
    from regate.analyzer.reviews.recording import review_verdict
    from regate.analyzer.reviews.verdicts import chosen_verdict

    warehouse = options.opened(location)
    record = chosen_verdict(warehouse, verdict)
    print_review(review_verdict(warehouse, record, label.replace("-", "_"), options.signed(author), reason))


@review_command.command("score")
@click.argument("run")
@click.argument("scenario")
@click.argument("trial", type=click.IntRange(0))
@click.argument("judge")
@click.option("--right", is_flag=True, help="The judge was right.")
@click.option("--should-be", type=float, metavar="SCORE", help="The right score, from 0 (worst) to 1 (best).")
@click.option("-m", "--reason", default="", metavar="TEXT", help="Why. It is kept with the review.")
@options.author_option
@warehouse_option
def score_command(
    run: str,
    scenario: str,
    trial: int,
    judge: str,
    right: bool,
    should_be: float | None,
    reason: str,
    author: str | None,
    location: str,
) -> None:
    """Say whether a judge scored one trial rightly. With neither --right nor --should-be, print the trial.

    \b
    Example:
      analyzer review score new-prompt refund 2 helpfulness --should-be 1 -m "The refusal was correct"
    """
    from regate.analyzer.reviews.recording import judged_trial, review_score

    if right and should_be is not None:
        raise RegateError("Give either --right or --should-be SCORE.")
    warehouse = options.opened(location)
    ref = warehouse.find_run(run)
    if right or should_be is not None:
        review = review_score(warehouse, ref, scenario, trial, judge, options.signed(author), reason, should_be)
        return options.say(f"{review.author} marked {_subject(review)} as {_label(review)}.")
    found, score = judged_trial(warehouse, ref, scenario, trial, judge)
    parts = {
        "Prompt": found.prompt,
        "Tools": " > ".join(call.name for call in found.tool_calls or ()),
        "Response": found.response,
        f"{judge} gave {score.score:.2g}": score.reason or "(no reason recorded)",
    }
    options.say(*(f"{name}:\n{indent(text, '  ')}" for name, text in parts.items() if text))
    return options.say("", "Nothing was recorded. Add --right, or --should-be SCORE.")


@review_command.command("queue")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="How many scores.")
@last_option
@pass_mark_option
@options.report_options
def queue_command(
    limit: int, last: int, pass_mark: float | None, suite: str | None, variant: str | None, as_json: bool, location: str
) -> None:
    """List the judges' scores that are most worth a review.

    \b
    Example:
      analyzer review queue --limit 5
    """
    from regate.analyzer.history.series import chosen_series
    from regate.analyzer.judges.queue import review_queue

    warehouse = options.opened(location)
    series = chosen_series(warehouse, suite, variant)
    queue = review_queue(warehouse, series, last, limit, pass_mark)
    if as_json:
        options.print_json(queue)
    elif queue:
        rows = [(d.run_id, d.scenario_id, d.trial, d.evaluator, f"{d.score:.2g}", " ".join(d.why)) for d in queue]
        options.print_table(["Run", "Scenario", "Trial", "Judge", "Score", "Why"], rows)
        options.say("", "Read a trial, and mark its score, with `analyzer review score RUN SCENARIO TRIAL JUDGE`.")
    else:
        options.say(f"No judge's score in the recent runs of {series} awaits a review.")


@review_command.command("list")
@click.option("--last", type=click.IntRange(1), default=50, show_default=True, metavar="N", help="How many.")
@options.report_options
def list_command(last: int, suite: str | None, variant: str | None, as_json: bool, location: str) -> None:
    """List the reviews, newest first.

    \b
    Example:
      analyzer review list --last 10
    """
    from regate.analyzer.history.series import chosen_series

    warehouse = options.opened(location)
    series = chosen_series(warehouse, suite, variant)
    reviews: list[VerdictReview | ScoreReview] = [*warehouse.verdict_reviews(series), *warehouse.score_reviews(series)]
    reviews = sorted(reviews, key=lambda review: review.created_at, reverse=True)[:last]
    if as_json:
        options.print_json(reviews)
    elif reviews:
        rows = [(f"{r.created_at:%Y-%m-%d %H:%M}", r.author, _subject(r), _label(r), r.reason) for r in reviews]
        options.print_table(["When (UTC)", "Who", "What", "Marked as", "Reason"], rows)
    else:
        options.say(f"{series} has no reviews yet.")


def print_review(review: "VerdictReview") -> None:
    from regate.analyzer.rules.approvals import ACCEPTING
    from regate.datasets.support.wording import listed

    options.say(f"{review.author} marked {_subject(review)} as {_label(review)}.")
    if review.label in ACCEPTING:
        names = list(dict.fromkeys(subject.name for subject in review.findings if subject.name))
        about = f" This covers {listed(names)}." if names else ""
        options.say(f"The gate now passes on this code, unless it finds something new.{about}")


def _subject(review: "VerdictReview | ScoreReview") -> str:
    if review.kind == "verdict":
        return f"verdict {review.verdict_id} of run {review.run_id}"
    return f"{review.evaluator}'s {review.judged:.2g} for {review.scenario_id}, trial {review.trial} of {review.run_id}"


def _label(review: "VerdictReview | ScoreReview") -> str:
    from regate.analyzer.rules.approvals import LABELS

    if review.kind == "verdict":
        return LABELS[review.label]
    return "right" if review.label == "right" else f"wrong (should be {review.right_score:.2g})"


@click.command("approve", cls=GuardedCommand)
@click.argument("verdict", required=False)
@reason_option
@click.option("--trade-off", is_flag=True, help="The drop is real and worth it, so do not blame later changes for it.")
@author_option
@warehouse_option
def approve_command(verdict: str | None, reason: str, trade_off: bool, author: str | None, location: str) -> None:
    """Accept a stop, so that the gate passes on the same code.

    VERDICT is a verdict's id or a run's, by default the newest verdict. The stop is recorded as a false alarm, unless
    it is a trade-off or an edit of the suite. A veto or missing evidence cannot be accepted.

    \b
    Examples:
      analyzer approve -m "The judge misread two answers"
      analyzer approve shorter-prompt --trade-off -m "Half the cost is worth one scenario"
    """
    from regate.analyzer.reviews.recording import approve
    from regate.analyzer.reviews.verdicts import chosen_verdict

    warehouse = opened(location)
    print_review(approve(warehouse, chosen_verdict(warehouse, verdict), signed(author), reason, trade_off=trade_off))


@click.command("reproduce", cls=GuardedCommand)
@click.argument("verdict", required=False)
@warehouse_option
def reproduce_command(verdict: str | None, location: str) -> None:
    """Reach a stored verdict again from its runs and its policy version.

    VERDICT is a verdict's id or a run's, by default the newest verdict. Exits 0 when the outcome and the findings are
    the same, and 1 when they are not. Nothing is stored.

    \b
    Example:
      analyzer reproduce new-prompt
    """
    from regate.analyzer.reviews.reproduction import reproduce
    from regate.analyzer.reviews.verdicts import chosen_verdict
    from regate.datasets.support.wording import counted

    warehouse = opened(location)
    found = reproduce(warehouse, chosen_verdict(warehouse, verdict))
    stored, again = found.stored, found.again
    basis = f"{counted(len(stored.baseline.runs), 'baseline run')} and version {stored.policy_version} of the policy"
    say(f"Verdict {stored.verdict_id} {'is' if found.same else 'is NOT'} reproduced from {basis}.")
    say(f"Stored: {stored.outcome}. {stored.headline}", f"Now:    {again.outcome}. {again.reasons[0]}")
    if stored.method_version != again.method_version:
        say(f"Version {stored.method_version} of the method gave it, and this is version {again.method_version}.")
    raise click.exceptions.Exit(0 if found.same else 1)


COMMANDS = [review_command, approve_command, reproduce_command]

"""Tells people of each drop of main once: by a webhook's message if one is set, else by an issue."""

import html
import os
from collections.abc import Callable, Iterator

import httpx

from regate.analyzer.health.drops import Drop, ToldDrops
from regate.analyzer.history.model import load_main
from regate.analyzer.history.set_aside import MainHistory
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.reports import markdown
from regate.analyzer.reports.declines import sentence
from regate.collector.ci.github import in_github_actions, repository_url
from regate.collector.ci.github_api import TIMEOUT_SECONDS, GitHub, GitHubError
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Series

WEBHOOK = "REGATE_DRIFT_WEBHOOK"
MOST_DECLINES = 15
LONGEST_TITLE = 250


def tell_of_drops(
    history: MainHistory, series: Series, last: int | None = None, share: Callable[[], None] = lambda: None
) -> Iterator[str]:
    """Says what was done. A drop is noted only once it has been told, so a failure is made up for next time."""
    webhook = os.environ.get(WEBHOOK, "").strip()
    if not webhook and not in_github_actions():
        raise RegateError(f"Outside GitHub Actions there is no issue to open. Set {WEBHOOK} to a webhook's URL.")
    main = load_main(history, series, stored_policy(history.warehouse, series.suite)[0], last)
    history.require_readable()
    told = ToldDrops(history.warehouse, series, share)
    with told.turn(main) as drops:
        if drops is None:
            yield f"Another job is telling of the drops in {series}. Any that it misses are told next time."
        for drop in drops or ():
            done = _post(webhook, drop) if webhook else _open_issue(drop)
            told.add(drop)
            yield f"{_title(drop)}. {done}"


def _title(drop: Drop) -> str:
    first = drop.declines[0]
    since = first.first_bad.commit[:7] if first.first_bad.commit else f"run {first.first_bad.run_id}"
    return f"Main has got worse since {since}: {first.what} in {drop.series}"


def _text(drop: Drop, escaped: Callable[[str], str]) -> str:
    """Like a pull request's comment, it holds names and scores, and no prompt or response."""
    first, good, bad = drop.declines[0], drop.last_good.commit, drop.surely_bad.commit
    lines = [f"- {escaped(sentence(decline))}" for decline in drop.declines[:MOST_DECLINES]]
    if (more := len(drop.declines) - MOST_DECLINES) > 0:
        lines.append(f"- And {more:,} more, which `analyzer drift --json` lists.")
    lines += ["", escaped(f"Last good: {first.last_good}. First bad: {first.first_bad}.")]
    if first.is_uncertain:
        lines.append(escaped(f"It may have begun with any run from {first.earliest} to {first.latest}."))
    if good and good == bad:
        lines.append("No commit lies in between, so a model, a tool or their data has changed.")
    elif good and bad:
        where = f"{repository_url()}/compare/{good}...{bad}" if in_github_actions() else f"git log {good}..{bad}"
        lines.append(f"The commits: {where}")
    return "\n".join(lines)


def _open_issue(drop: Drop) -> str:
    issue = {"title": _title(drop)[:LONGEST_TITLE], "body": _text(drop, markdown.text)}
    try:
        with GitHub() as github:
            return f"Opened issue #{github.send('POST', 'issues', issue)['number']}."
    except GitHubError as error:
        advice = f"The job needs `issues: write` and a repository with issues, or else the secret {WEBHOOK}."
        raise RegateError(f"{_title(drop)}, and no issue could be opened. {advice} {error}") from error


def _post(webhook: str, drop: Drop) -> str:
    def escaped(words: str) -> str:  # else Slack would take <!channel> in a name for a mention
        return html.escape(words, quote=False)

    message = {"text": f"{escaped(_title(drop))}\n{_text(drop, escaped)}", "drop": drop.model_dump(mode="json")}
    try:
        response = httpx.post(webhook, json=message, timeout=TIMEOUT_SECONDS)
        cause = None if response.is_success else f"it answered {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:  # whose words may quote the URL, which is a secret
        cause = type(error).__name__
    if cause:
        raise RegateError(f"{_title(drop)}, and the webhook of {WEBHOOK} did not take the message: {cause}.")
    return "Sent to the webhook."

"""Reading the telemetry of many sessions with one CloudWatch Logs Insights query."""

import asyncio
import json
import time
from collections.abc import Sequence
from typing import Any

from regate.collector.agentcore.services import DENIED_CODES, LOGS, Pace, RefusedError, Services
from regate.collector.failures import InfrastructureError

SPANS_GROUP = "aws/spans"
SESSIONS_A_QUERY = 100  # each may be named twice in the query's 10,000 characters
MOST_ROWS = 100_000
CLOCK_SKEW = 300
QUERY_TIMEOUT = 120


def query_text(session_ids: Sequence[str], failed: Sequence[str] = ()) -> str:
    """Spans and event records, and for failed sessions the error that `BedrockAgentCoreApp` wrote to its output."""
    traced = "ispresent(scope.name) and ispresent(traceId) and ispresent(spanId)"
    wanted = f"(attributes.session.id in {json.dumps(list(session_ids))} and {traced})"
    if failed:
        wanted += f" or (sessionId in {json.dumps(list(failed))} and ispresent(errorType))"
    return f"fields @timestamp, @message | filter {wanted} | sort @timestamp asc"


class TraceLogs:
    """The places that telemetry goes to: the runtime's own group, and in split mode `aws/spans`."""

    def __init__(self, services: Services, groups: Sequence[str], *, unified: bool = False) -> None:
        self._unified = unified
        self.groups = list(groups)
        self.absent: set[str] = set()
        self.bytes_scanned = 0.0
        self._services, self._settings = services, services.settings
        self._starts, self._reads = (Pace(self._settings.queries_per_second) for _ in range(2))

    def problem(self, *, split: bool = False) -> str | None:
        """Why no trace can ever be read. In `split` mode, spans go to `aws/spans` alone."""
        if self.absent.issuperset(self.groups) or (split and SPANS_GROUP in self.absent):
            return (
                f"There is no log group {' or '.join(sorted(self.absent))} in {self._services.region}, so no trace "
                "can be read. Turn on CloudWatch Transaction Search, and let the runtime's role write logs."
            )
        return None

    def forget_absent(self) -> None:
        """A whole trace has arrived without them, so they are not needed."""
        self.groups, self.absent = [group for group in self.groups if group not in self.absent], set()

    async def fetch(self, session_ids: Sequence[str], failed: Sequence[str], since: float) -> list[str]:
        """Every row so far, or an error: never some of them."""
        # One absent group fails a whole query, and a new runtime's group may appear at any time.
        together = [group for group in self.groups if group not in self.absent]
        parts = [part for part in (together, *([group] for group in self.groups if group in self.absent)) if part]
        return [row for part in parts for row in await self._fetch(part, session_ids, failed, since)]

    async def _fetch(self, groups: list[str], ids: Sequence[str], failed: Sequence[str], since: float) -> list[str]:
        try:
            rows, matched = await self._query(groups, query_text(ids, [each for each in ids if each in failed]), since)
        except RefusedError as error:
            if self._unified and SPANS_GROUP in groups and error.code.startswith(DENIED_CODES):
                # It holds the whole account's spans, which a unified runtime's gate need not be allowed to read.
                self.groups = [group for group in self.groups if group != SPANS_GROUP]
                others = [group for group in groups if group != SPANS_GROUP]
                return await self._fetch(others, ids, failed, since) if others else []
            if error.code != "ResourceNotFoundException":
                raise
            if len(groups) > 1:
                return [row for group in groups for row in await self._fetch([group], ids, failed, since)]
            self.absent.update(groups)
            return []
        self.absent.difference_update(groups)
        if len(rows) >= matched:
            return rows
        if len(ids) == 1:
            raise InfrastructureError(f"CloudWatch Logs gave {len(rows)} of a session's {matched} rows")
        halves = (ids[: len(ids) // 2], ids[len(ids) // 2 :])
        return [row for half in halves for row in await self._fetch(groups, half, failed, since)]

    async def _query(self, groups: list[str], text: str, since: float) -> tuple[list[str], int]:
        subject = "the log group " + " and ".join(groups)
        started = await self._call(
            self._starts,
            "StartQuery",
            subject,
            logGroupNames=groups,
            startTime=int(since - CLOCK_SKEW),
            endTime=int(time.time() + CLOCK_SKEW),
            queryString=text,
            limit=MOST_ROWS,
        )
        query = {"queryId": started["queryId"]}
        settings = self._settings
        pause, deadline = settings.retry_delay / 4, time.monotonic() + min(QUERY_TIMEOUT, settings.trace_timeout)
        while (page := await self._call(self._reads, "GetQueryResults", subject, **query))["status"] != "Complete":
            if page["status"] not in ("Scheduled", "Running") or time.monotonic() > deadline:
                raise InfrastructureError(f"The CloudWatch Logs query ended as {page['status']}")
            await asyncio.sleep(pause)
            pause = min(pause * 1.25, settings.poll_interval / 2)
        statistics, results = page.get("statistics", {}), page["results"]
        while token := page.get("nextToken"):
            page = await self._call(self._reads, "GetQueryResults", subject, nextToken=token, **query)
            results += page["results"]
        self.bytes_scanned += statistics.get("bytesScanned", 0)
        rows = [cell["value"] for row in results for cell in row if cell["field"] == "@message"]
        return rows, int(statistics.get("recordsMatched", 0))

    async def _call(self, pace: Pace, operation: str, subject: str, **parameters: Any) -> dict[str, Any]:
        async def once() -> dict[str, Any]:
            await pace.take()
            return await self._services.call_once(LOGS, operation, subject, **parameters)

        return await self._services.retrying(once)

"""CloudWatch Logs Insights, for the filters that select sessions."""

import json
import re
import time
import uuid
from collections import defaultdict

from tests.standin.faults import Faults
from tests.standin.protocol import ServiceError

SPANS_GROUP = "aws/spans"
CONDITION = re.compile(r'ispresent\(([\w.]+)\)|([\w.]+) (?:= ("[^"]*")|in (\[[^\]]*\]))')


def _field(document, path):
    if path == "attributes.session.id":
        return document.get("attributes", {}).get("session.id")
    for name in path.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _condition(text):
    match = CONDITION.fullmatch(text.strip())
    if not match:
        raise ServiceError(400, "MalformedQueryException", f"unexpected symbol in {text[:40]}")
    if match[1]:
        return lambda document: _field(document, match[1]) is not None
    wanted = {json.loads(match[3])} if match[3] else set(json.loads(match[4]))
    return lambda document: _field(document, match[2]) in wanted


def _filter(query):
    """Each `filter` command is an `or` of `and`s."""
    commands = [part.strip().removeprefix("filter ") for part in query.split("|") if part.strip().startswith("filter")]
    options = [[re.sub(r"^\((.*)\)$", r"\1", option) for option in each.split(" or ")] for each in commands]
    parsed = [[[_condition(text) for text in option.split(" and ")] for option in each] for each in options]
    return lambda document: all(any(all(c(document) for c in option) for option in each) for each in parsed)


class Logs:
    def __init__(self):
        self.groups = {SPANS_GROUP: Faults()}  # each with the faults of its runtime
        self.sessions = defaultdict(list)
        self.runtimes = {}
        self.queries = {}
        self.denied = set()  # log groups

    def put(self, runtime, endpoint, documents):
        now = time.time()
        for document, delay in zip(documents, runtime.faults.arrivals(documents), strict=True):
            session_id = document.get("sessionId") or document["attributes"]["session.id"]
            self.runtimes.setdefault(session_id, runtime)
            group = SPANS_GROUP if "name" in document and not runtime.unified else runtime.log_group(endpoint)
            if delay is not None:
                self.sessions[session_id].append((now + delay, now, group, document, json.dumps(document)))

    async def start_query(self, region, request):
        groups = request.get("logGroupNames") or [request["logGroupName"]]
        if self.denied.intersection(groups):
            raise ServiceError(400, "AccessDeniedException", "Not authorized to perform: logs:StartQuery")
        if missing := [group for group in groups if group not in self.groups]:
            raise ServiceError(400, "ResourceNotFoundException", f"Log group '{missing[0]}' does not exist")
        named = dict.fromkeys(re.findall(r'"([^"]+)"', request["queryString"]))
        faults = next((self.runtimes[s].faults for s in named if s in self.runtimes), self.groups[groups[-1]])
        if faults.strikes("query_throttled"):
            raise ServiceError(400, faults.random.choice(["ThrottlingException", "LimitExceededException"]), "Slow")
        matches, now = _filter(request["queryString"]), time.time()
        rows = [
            [{"field": "@message", "value": text}, {"field": "@ptr", "value": "x"}]
            for session_id in named
            for visible, written, group, document, text in self.sessions.get(session_id, [])
            if visible <= now and group in groups and request["startTime"] <= written <= request["endTime"]
            if matches(document)
        ]
        faults.random.shuffle(rows)
        query_id = str(uuid.uuid4())
        limit = min(request.get("limit", 10_000), faults.row_limit)
        self.queries[query_id] = (rows[:limit], len(rows), faults, now + faults.query_seconds)
        return {"queryId": query_id}

    async def get_query_results(self, region, request):
        rows, matched, faults, ready = self.queries[request["queryId"]]
        if faults.strikes("query_throttled"):
            raise ServiceError(400, "ThrottlingException", "Rate exceeded")
        start = int(request.get("nextToken", 0))
        if not start and faults.strikes("query_failed"):
            return {"status": faults.random.choice(["Failed", "Timeout", "Cancelled"]), "results": rows[:3]}
        if time.time() < ready or (not start and faults.strikes("query_running")):
            return {"status": "Running", "results": rows[:3], "statistics": {"recordsMatched": len(rows[:3])}}
        end = start + faults.page_size
        statistics = {"recordsMatched": matched, "bytesScanned": sum(len(row[0]["value"]) for row in rows)}
        page = {"status": "Complete", "results": rows[start:end], "statistics": statistics}
        return page | ({"nextToken": str(end)} if end < len(rows) else {})

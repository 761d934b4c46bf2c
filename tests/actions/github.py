"""A loopback stand-in for the parts of GitHub's REST API that regate calls."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

REPOSITORY = "acme/shop"
TOKEN, READ_ONLY_TOKEN, PERSONAL_TOKEN = "ghs_job0123456789", "ghs_fork0123456789", "ghp_person0123456789"
AUTHORS = {
    TOKEN: {"login": "github-actions[bot]", "type": "Bot"},
    READ_ONLY_TOKEN: {"login": "github-actions[bot]", "type": "Bot"},
    PERSONAL_TOKEN: {"login": "release-account", "type": "User"},
}
LONGEST_COMMENT = 65_536
SERVER = "https://github.invalid"


class RefusalError(Exception):
    pass


def _without(record, own):
    """Some fields are only the stand-in's way of filing."""
    return {name: value for name, value in record.items() if name != own}


class GitHubStandIn:
    def __init__(self):
        self.comments = []
        self.heads = {}  # a pull request's head commit, by its number
        self.trees = {}  # by commit
        self.runs = []
        self.reruns = []
        self.issues = []
        self.requests = []
        self.exchanges = []  # each request with its answer
        self.outages = []  # the statuses with which the next requests are answered

    def __enter__(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
                token = self.headers.get("Authorization", "").removeprefix("Bearer ")
                try:
                    status, reply = stand_in.answer(self.command, self.path, token, body)
                except RefusalError as refusal:
                    status, reply = refusal.args[0], {"message": refusal.args[1]}
                stand_in.exchanges.append((self.command, self.path, body, status, json.loads(json.dumps(reply))))
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_POST = do_PATCH = answer  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/v3"
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_comment(self, number, body, user):
        if len(body) > LONGEST_COMMENT:
            raise RefusalError(422, "Body is too long (maximum is 65536 characters)")
        self.comments.append({"id": len(self.comments) + 1, "number": int(number), "body": body, "user": user})
        return self.comments[-1]

    def verdicts(self, number):
        """The bodies of the gate's own comments on a pull request."""
        ours = (c for c in self.comments if c["number"] == number and c["user"] in AUTHORS.values())
        return [comment["body"] for comment in ours if comment["body"].startswith("<!-- regate")]

    def answer(self, method, address, token, body):
        url = urlsplit(address)
        path = url.path.removeprefix("/api/v3/").removeprefix(f"repos/{REPOSITORY}/")
        self.requests.append(f"{method} {path}")
        if self.outages:
            raise RefusalError(self.outages.pop(0), "Try again")
        if token not in AUTHORS:
            raise RefusalError(401, "Bad credentials")
        if (method != "GET" and token == READ_ONLY_TOKEN) or (path == "user" and token != PERSONAL_TOKEN):
            raise RefusalError(403, "Resource not accessible by integration")
        try:
            return self._route(method, path.split("/"), dict(parse_qsl(url.query)), AUTHORS[token], body)
        except LookupError:
            raise RefusalError(404, "Not Found") from None

    def _route(self, method, parts, query, author, body):
        match method, *parts:
            case "GET", "user":
                return 200, author
            case "GET", "issues", number, "comments":
                size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
                found = [_without(c, "number") for c in self.comments if c["number"] == int(number)]
                return 200, found[(page - 1) * size : page * size]
            case "POST", "issues":
                self.issues.append(body)
                return 201, body | {"number": 1000 + len(self.issues)}
            case "POST", "issues", number, "comments":
                return 201, _without(self.add_comment(number, body["body"], author), "number")
            case "PATCH", "issues", "comments", identifier:
                if len(body["body"]) > LONGEST_COMMENT:
                    raise RefusalError(422, "Body is too long (maximum is 65536 characters)")
                self.comments[int(identifier) - 1]["body"] = body["body"]
                return 200, _without(self.comments[int(identifier) - 1], "number")
            case "GET", "pulls", number:
                return 200, {"head": {"sha": self.heads[int(number)]}}
            case "GET", "git", "commits", commit:
                return 200, {"tree": {"sha": self.trees[commit]}}
        return self._route_runs(method, parts, query)

    def _route_runs(self, method, parts, query):
        match method, *parts:
            case "GET", "actions", "workflows", workflow, "runs":
                wanted = query | {"workflow": workflow}
                found = [run for run in self.runs if all(run.get(key, value) == value for key, value in wanted.items())]
                return 200, {"workflow_runs": [_without(run, "workflow") for run in reversed(found)]}
            case "POST", "actions", "runs", identifier, "rerun-failed-jobs":
                if next(run for run in self.runs if run["id"] == int(identifier))["status"] != "completed":
                    raise RefusalError(403, "This workflow is already running")
                self.reruns.append(int(identifier))
                return 201, {}
        raise LookupError

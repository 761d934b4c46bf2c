"""The AWS account of a simulated job: its roles, registry and stacks, around the S3 and AgentCore stand-ins."""

import ast
import hashlib
import io
import json
import sys
import tarfile
import threading
from fnmatch import fnmatchcase
from pathlib import Path
from socketserver import ThreadingMixIn
from xmlrpc.server import SimpleXMLRPCServer

from tests.actions.forking import run_command
from tests.actions.github import REPOSITORY

ACCESS_STACK = Path(__file__).parents[2] / "examples" / "infrastructure" / "access.py"
REGISTRY = "123456789012.dkr.ecr.us-east-1.amazonaws.com"


def writable_folders(role):
    """Read from the CDK app, so that a job here fails if its real policy would refuse one of its writes."""
    assignments = (node for node in ast.parse(ACCESS_STACK.read_text()).body if isinstance(node, ast.Assign))
    return next((ast.literal_eval(n.value) for n in assignments if n.targets[0].id == f"{role}_WRITES"), ())


class _Server(ThreadingMixIn, SimpleXMLRPCServer):
    """One program may run another."""


class Cloud:
    def __init__(self, folder, s3=None, agentcore=None, gated="main"):
        self.s3, self.agentcore, self.role = s3, agentcore, None
        self.subjects = {
            "PULL_REQUEST": ["pull_request", f"ref:refs/heads/gh-readonly-queue/{gated}/*"],
            "BASELINE": [f"ref:refs/heads/{gated}"],
            "PROMOTION": [f"ref:refs/heads/{gated}"],
            "REVIEW": ["ref:refs/heads/main"],
        }
        self.variables = {f"REGATE_{role}_ROLE": role for role in self.subjects}
        self.variables |= {
            f"REGATE_{n}_IMAGES": f"{REGISTRY}/{n.lower()}" for n in ("PULL_REQUEST", "BASELINE", "RELEASE")
        }
        self.variables |= {
            "REGATE_WAREHOUSE": s3 and s3.location,
            "REGATE_AWS_REGION": "us-east-1",
            "REGATE_SOURCE": "./regate.whl",
            "REGATE_CANDIDATE_RUNTIME": "shop_candidate",
            "REGATE_PRODUCTION_RUNTIME": "shop",
        }
        self.refused = []
        self.builds = {}  # the content of each image that was built, by its tagged name
        self.times_built = 0
        self.digests = {}  # by the tagged name, once pushed
        self.stacks = {}
        self.deployments = 0
        self.deployments_fail = False
        self.programs = folder
        if s3:
            s3.refuse = self._refuse

    def __enter__(self):
        self.programs.mkdir()
        for name in ("uv", "docker", "aws", "npx", "analyzer", "collector"):
            script = f'#!/bin/sh\nexec "{sys.executable}" -IS "{Path(__file__).with_name("program.py")}" {name} "$@"\n'
            (self.programs / name).write_text(script)
            (self.programs / name).chmod(0o755)
        self._server = _Server(("127.0.0.1", 0), logRequests=False, use_builtin_types=True)
        self._server.register_function(self.run)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.environment = {"SIMULATED_CLOUD": f"http://127.0.0.1:{self._server.server_address[1]}"}
        self.environment |= self.agentcore.environment if self.agentcore else {}
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self.s3:
            self.s3.refuse = lambda request: None

    def sign_out(self):
        self.role = None

    def assume(self, given, subject):
        role = given["role-to-assume"]
        if any(fnmatchcase(subject, f"repo:{REPOSITORY}:{event}") for event in self.subjects[role]):
            self.role = role
        return self.role == role

    def _refuse(self, request):
        folders = tuple(f"{self.s3.prefix}/{folder}/" for folder in writable_folders(self.role))
        if self.role and (
            request.method in ("GET", "HEAD", "LIST") or (request[0] == "PUT" and request.key.startswith(folders))
        ):
            return None
        self.refused.append(request)
        return 403, "AccessDenied"

    def run(self, words, given, environment, folder):
        """A program's exit code and output."""

        def option(name):
            return words[words.index(name) + 1]

        if words[0] in ("analyzer", "collector"):
            return run_command(words, json.loads(environment), folder)
        if words[0] == "uv":
            return 0, "Already installed"
        assert self.role, "the job has not signed in"
        if words[0] == "docker":
            return 0, self._docker(words, option, given)
        if words[0] == "npx" and "synth" in words:  # the template is whatever stack.json says
            Path(option("--output"), "stack.template.json").write_text(Path(folder, "stack.json").read_text())
            return 0, ""
        if words[0] == "npx":
            context = dict(words[at + 1].split("=", 1) for at, word in enumerate(words) if word == "--context")
            return self._deploy(context["stack"], context["image"], Path(option("--outputs-file")))
        return self._aws(words[1:3], option)

    def _aws(self, command, option):
        match command:
            case "ecr", "get-login-password":
                return 0, "password"
            case "ecr", "describe-images":
                tag = option("--image-ids").removeprefix("imageTag=")
                digest = self.digests.get(f"{REGISTRY}/{option('--repository-name')}:{tag}")
                return (0, digest) if digest else (254, "ImageNotFoundException")
            case "cognito-idp", "describe-user-pool-client":
                assert option("--user-pool-id") in self.stacks
                return 0, self.agentcore.identity.clients[option("--client-id")][0]
            case "cloudformation", "delete-stack":
                for runtime in self.stacks.pop(option("--stack-name"), []):
                    del self.agentcore.control.runtimes[runtime.id]
                return 0, ""
            case "cloudformation", "wait":
                return (255, "The stack is still there") if option("--stack-name") in self.stacks else (0, "")
        raise NotImplementedError(command)

    def _docker(self, words, option, given):
        """The image's agent is the Shop that shop.json in the build's context describes."""
        from tests.standin.shop import Shop

        if words[1] == "build":
            self.times_built += 1
            with tarfile.open(fileobj=io.BytesIO(given)) as context:
                self.builds[option("--tag")] = Shop(**json.load(context.extractfile("shop.json")))
        elif words[1] == "push":
            # No two builds have the same digest, as with real ones.
            digest = self.digests[words[2]] = f"sha256:{hashlib.sha256(str(self.times_built).encode()).hexdigest()}"
            self.agentcore.images[f"{words[2].rpartition(':')[0]}@{digest}"] = self.builds[words[2]]
        return ""

    def _deploy(self, stack, image, outputs):
        from tests.standin.identity import CLIENT_ID

        self.stacks[stack] = []  # a failed stack stays until it is deleted
        if self.deployments_fail:
            return 1, "CREATE_FAILED"
        self.deployments += 1
        name = f"{stack.replace('-', '_')}_{self.deployments}"  # AgentCore gives each new runtime a new id
        agent = self.agentcore.add_runtime(f"{name}_agent", image=image, oauth=True)
        tools = self.agentcore.add_runtime(f"{name}_tools", image=image, oauth=True, protocol="MCP")
        self.stacks[stack] = [agent, tools]
        values = {"AgentRuntimeArn": agent.arn, "McpRuntimeArn": tools.arn, "TokenUrl": self.agentcore.token_url}
        outputs.write_text(json.dumps({stack: values | {"UserPoolId": stack, "ClientId": CLIENT_ID}}))
        return 0, "Deployed"

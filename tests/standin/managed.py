"""What an account keeps in AgentCore: datasets, configuration bundles, and batch and online evaluations' results."""

import json
import time
from collections import defaultdict

from tests.standin.protocol import ServiceError
from tests.standin.runtimes import ACCOUNT, page

ARN = f"arn:aws:bedrock-agentcore:us-east-1:{ACCOUNT}"
SUFFIX = "-Ab12Cd34Ef"


def _found(table, key):
    if key not in table:
        raise ServiceError(404, "ResourceNotFoundException", f"{key} was not found")
    return table[key]


def _named(kind, resource, name):
    return {f"{kind}Name": name, f"{kind}Id": name + SUFFIX, f"{kind}Arn": f"{ARN}:{resource}/{name}{SUFFIX}"}


class Managed:
    def __init__(self):
        self.datasets, self.examples, self.bundles, self.batches, self.online = {}, {}, {}, {}, {}
        self.events = defaultdict(list)  # by log group

    def add_dataset(self, name, versions, schema="AGENTCORE_EVALUATION_PREDEFINED_V1"):
        self.datasets[name + SUFFIX] = _named("dataset", "dataset", name) | {"status": "ACTIVE", "schemaType": schema}
        self.examples[name + SUFFIX] = versions

    def add_bundle(self, name, version, components):
        described = _named("bundle", "configuration-bundle", name) | {"versionId": version, "components": components}
        self.bundles.setdefault(name + SUFFIX, {})[version] = described
        return described["bundleArn"]

    def add_evaluation(self, name, runtime, *, batch=False):
        output = {"logGroupName": "/aws/bedrock-agentcore/evaluations/results"} | (
            {"logStreamName": name} if batch else {}
        )
        kind = (
            ("batchEvaluation", "batch-evaluate") if batch else ("onlineEvaluationConfig", "online-evaluation-config")
        )
        described = (self.batches if batch else self.online)[name + SUFFIX] = _named(*kind, name) | {
            "status": "COMPLETED" if batch else "ACTIVE",
            "dataSourceConfig": {"cloudWatchLogs": {"serviceNames": ["shop"], "logGroupNames": [runtime.log_group()]}},
            "outputConfig": {"cloudWatchConfig": output},
        }
        return described

    def add_result(self, evaluation, session_id, evaluator, value, *, turn=0, days_ago=0):
        """A value that is text is the type of an error."""
        at, output = time.time() - days_ago * 86400, evaluation["outputConfig"]["cloudWatchConfig"]
        outcome = {"gen_ai.evaluation.score.value": value, "gen_ai.evaluation.explanation": "Ann asked about Dune."}
        attributes = {
            "gen_ai.evaluation.name": evaluator.removesuffix(SUFFIX),
            "aws.bedrock_agentcore.evaluator.arn": f"arn:aws:bedrock-agentcore:::evaluator/{evaluator}",
            "session.id": session_id,
            **({"error": 1, "error.type": value} if isinstance(value, str) else outcome),
        }
        event = {"name": "gen_ai.evaluation.result", "traceId": f"{turn:032x}", "timeUnixNano": int(at * 1e9)}
        event |= {key: value for key, value in evaluation.items() if key == "onlineEvaluationConfigId"}
        row = {"timestamp": int(at * 1000), "message": json.dumps(event | {"attributes": attributes})}
        self.events[output["logGroupName"]].append(row | {"logStreamName": output.get("logStreamName", "results")})

    async def list_datasets(self, region, request):
        return page("datasets", list(self.datasets.values()), request)

    async def get_dataset(self, region, request):
        version = request.get("datasetVersion", "DRAFT")
        count = len(_found(self.examples[request["datasetId"]], version))
        return self.datasets[request["datasetId"]] | {"datasetVersion": version, "exampleCount": count}

    async def list_dataset_examples(self, region, request):
        examples = self.examples[request["datasetId"]][request.get("datasetVersion", "DRAFT")]
        return page("examples", [{"exampleId": f"e{n}"} | each for n, each in enumerate(examples)], request)

    async def get_configuration_bundle(self, region, request):
        return list(_found(self.bundles, request["bundleId"]).values())[-1]

    async def get_configuration_bundle_version(self, region, request):
        return _found(_found(self.bundles, request["bundleId"]), request["versionId"])

    async def list_batch_evaluations(self, region, request):
        return page("batchEvaluations", list(self.batches.values()), request)

    async def get_batch_evaluation(self, region, request):
        return _found(self.batches, request["batchEvaluationId"])

    async def list_online_evaluation_configs(self, region, request):
        return page("onlineEvaluationConfigs", list(self.online.values()), request)

    async def get_online_evaluation_config(self, region, request):
        return _found(self.online, request["onlineEvaluationConfigId"])

    async def filter_log_events(self, region, request):
        rows = [
            row
            for row in _found(self.events, request["logGroupName"])
            if row["timestamp"] >= request.get("startTime", 0)
            and json.loads(request["filterPattern"]) in row["message"]
            if row["logStreamName"] in request.get("logStreamNames", [row["logStreamName"]])
        ]
        return page("events", rows, request)

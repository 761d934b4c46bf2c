"""Each thing that a role may do, as the few statements that it takes."""

from collections.abc import Sequence

from aws_cdk import Aws
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3

AGENTCORE = "bedrock-agentcore.amazonaws.com"
RUNTIME_LOGS = "/aws/bedrock-agentcore/runtimes"


def arn(service: str, resource: str, *, region: str = Aws.REGION, account: str = Aws.ACCOUNT_ID) -> str:
    return f"arn:{Aws.PARTITION}:{service}:{region}:{account}:{resource}"


def allow(role: iam.Role, service: str, actions: str, resources: Sequence[str], **conditions: object) -> None:
    role.add_to_policy(
        iam.PolicyStatement(
            actions=[f"{service}:{action}" for action in actions.split()],
            resources=resources,
            conditions=conditions or None,
        )
    )


def use_warehouse(role: iam.Role, bucket: s3.IBucket, writes: Sequence[str]) -> None:
    """Read everything and add files under `writes`. Only a conditional PUT is allowed, so nothing can be replaced."""
    allow(role, "s3", "ListBucket", [bucket.bucket_arn])
    allow(role, "s3", "GetObject", [bucket.arn_for_objects("*")])
    if writes:
        keys = [bucket.arn_for_objects(f"{prefix}/*") for prefix in writes]
        allow(role, "s3", "PutObject", keys, Null={"s3:if-none-match": "false"})


def call_model(role: iam.Role, model: str) -> None:
    """An inference profile such as `global.vendor.model` forwards to `vendor.model` in other regions."""
    foundation_model = model.partition(".")[2] if model.count(".") > 1 else model
    resources = [
        arn("bedrock", f"inference-profile/{model}"),
        arn("bedrock", f"foundation-model/{foundation_model}", region="*", account=""),
    ]
    allow(role, "bedrock", "InvokeModel InvokeModelWithResponseStream", resources)


def evaluate(role: iam.Role) -> None:
    built_in = arn("bedrock-agentcore", "evaluator/*", region="*", account="")
    allow(role, "bedrock-agentcore", "Evaluate GetEvaluator", [built_in, arn("bedrock-agentcore", "evaluator/*")])


def find_runtimes(role: iam.Role, runtimes: str) -> None:
    allow(role, "bedrock-agentcore", "ListAgentRuntimes ListAgentRuntimeEndpoints", ["*"])  # these take no resource
    allow(role, "bedrock-agentcore", "GetAgentRuntime GetAgentRuntimeEndpoint", [runtime_arn(runtimes)])


def collect_from(role: iam.Role, runtimes: str, *, unified: bool) -> None:
    """Call the runtimes whose ids match this pattern, and read their traces.

    Split telemetry needs `aws/spans`, which holds the spans of the whole account, production's too.
    """
    find_runtimes(role, runtimes)
    allow(role, "bedrock-agentcore", "InvokeAgentRuntime StopRuntimeSession", [runtime_arn(runtimes)])
    groups = [arn("logs", f"log-group:{RUNTIME_LOGS}/{runtimes}")]
    groups += [] if unified else [arn("logs", "log-group:aws/spans:*")]
    allow(role, "logs", "StartQuery GetQueryResults", groups)


def swap_image(role: iam.Role, runtimes: str, execution_role: str) -> None:
    allow(role, "bedrock-agentcore", "UpdateAgentRuntime UpdateAgentRuntimeEndpoint", [runtime_arn(runtimes)])
    pass_role(role, execution_role, AGENTCORE)


def pass_role(role: iam.Role, passed: str, service: str) -> None:
    allow(role, "iam", "PassRole", [passed], StringEquals={"iam:PassedToService": service})


def runtime_arn(runtimes: str) -> str:
    return arn("bedrock-agentcore", f"runtime/{runtimes}")

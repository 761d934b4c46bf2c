import json
from fnmatch import fnmatchcase
from functools import cache

import cfnlint.api
import pytest
from aws_cdk import App
from aws_cdk.assertions import Match, Template
from infrastructure.app import build

ISSUER = "token.actions.githubusercontent.com"
REPOSITORY = {"repository": "acme/shop", "owner_id": "11", "repository_id": "22", "model": "global.vendor.model-v1:0"}
IMAGE = f"123456789012.dkr.ecr.us-east-1.amazonaws.com/regate-22-pr@sha256:{'0' * 64}"
CONTEXTS = {
    "local": {},
    "agentcore": {"agent": "agentcore"},
    "split": {"agent": "agentcore", "telemetry": "split"},
    "releases": {
        "release_branch": "staging",
        "candidate_runtime": "shop_candidate",
        "candidate_role": "arn:aws:iam::123456789012:role/candidate",
        "production_runtime": "shop",
        "production_role": "arn:aws:iam::123456789012:role/production",
    },
    "temporary": {"stack": "regate-22-pr-12345678901", "image": IMAGE},
}
LASTING = ["local", "agentcore", "releases"]
KEYS = {
    "baseline": "runs/role=baseline/suite=s/run.parquet",
    "baseline index": "index/baseline/run",
    "candidate": "runs/role=candidate/suite=s/run.parquet",
    "candidate index": "index/candidate/run",
    "pack": "packs/pack.parquet",
    "verdict": "verdicts/verdict",
    "review": "reviews/review",
    "policy": "policies/policy",
}


@cache
def template(kind):
    return Template.from_stack(build(App(context=REPOSITORY | CONTEXTS[kind])))


@cache
def resources(kind, resource_type):
    return {name: found.get("Properties") for name, found in template(kind).find_resources(resource_type).items()}


def text(value):
    """A template's value, with each reference replaced by the name of what it refers to."""
    match value:
        case {"Fn::Join": [separator, parts]}:
            return separator.join(map(text, parts))
        case {"Ref": name} | {"Fn::GetAtt": [name, _]}:
            return name
    return value


def listed(value):
    return value if isinstance(value, list) else [value]


def role_named(kind, start):
    (name,) = (name for name in resources(kind, "AWS::IAM::Role") if name.startswith(start))
    return name


def grants(kind, role):
    """Every (action, resource, condition) that a role is allowed."""
    name = role_named(kind, role)
    assert not resources(kind, "AWS::IAM::Role")[name].keys() & {"ManagedPolicyArns", "Policies"}
    return [
        (action, text(resource), statement.get("Condition"))
        for policy in resources(kind, "AWS::IAM::Policy").values()
        if {"Ref": name} in policy["Roles"]
        for statement in policy["PolicyDocument"]["Statement"]
        for action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    ]


def targets(kind, role, action):
    return [resource for granted, resource, _ in grants(kind, role) if granted == action]


def trusts(kind, role, subject):
    properties = resources(kind, "AWS::IAM::Role")[role_named(kind, role)]
    (statement,) = properties["AssumeRolePolicyDocument"]["Statement"]
    assert statement["Action"] == "sts:AssumeRoleWithWebIdentity"
    assert statement["Condition"]["StringEquals"] == {f"{ISSUER}:aud": "sts.amazonaws.com"}
    return any(fnmatchcase(subject, pattern) for pattern in statement["Condition"]["StringLike"][f"{ISSUER}:sub"])


def test_the_bucket_is_private_encrypted_versioned_and_kept():
    blocked = dict.fromkeys(["BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets"], True)
    encrypted = [{"ServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}]
    properties = {
        "PublicAccessBlockConfiguration": blocked,
        "BucketEncryption": {"ServerSideEncryptionConfiguration": encrypted},
        "VersioningConfiguration": {"Status": "Enabled"},
    }
    template("local").has_resource("AWS::S3::Bucket", {"DeletionPolicy": "Retain", "Properties": properties})
    only_tls = Match.object_like({"Effect": "Deny", "Condition": {"Bool": {"aws:SecureTransport": "false"}}})
    template("local").has_resource_properties("AWS::S3::BucketPolicy", {"PolicyDocument": {"Statement": [only_tls]}})


@pytest.mark.parametrize("kind", LASTING)
@pytest.mark.parametrize(
    ("role", "writes"),
    [
        ("PullRequestRole", {"candidate", "candidate index", "verdict"}),
        ("BaselineRole", {"baseline", "baseline index", "candidate", "candidate index", "verdict", "pack"}),
        ("ReviewRole", {"review"}),
    ],
)
def test_a_role_adds_only_its_own_kind_of_file_and_can_replace_or_delete_none(kind, role, writes):
    (bucket,) = resources(kind, "AWS::S3::Bucket")
    patterns = targets(kind, role, "s3:PutObject")
    assert {name for name, key in KEYS.items() if any(fnmatchcase(f"{bucket}/{key}", p) for p in patterns)} == writes
    on_s3 = {(action, json.dumps(condition)) for action, _, condition in grants(kind, role) if action.startswith("s3:")}
    conditional = json.dumps({"Null": {"s3:if-none-match": "false"}})
    assert on_s3 == {("s3:GetObject", "null"), ("s3:ListBucket", "null"), ("s3:PutObject", conditional)}


@pytest.mark.parametrize("repository", ["acme/shop", "acme@11/shop@22"])
@pytest.mark.parametrize(
    ("kind", "event", "roles"),
    [
        ("agentcore", "pull_request", {"PullRequestRole"}),
        ("agentcore", "ref:refs/heads/gh-readonly-queue/main/pr-7-abc", {"PullRequestRole"}),
        ("agentcore", "ref:refs/heads/main", {"BaselineRole", "ReviewRole"}),
        ("agentcore", "ref:refs/heads/main-2", set()),
        ("agentcore", "ref:refs/heads/staging", set()),
        ("agentcore", "ref:refs/tags/main", set()),
        ("agentcore", "environment:production", set()),
        ("releases", "pull_request", {"PullRequestRole"}),
        ("releases", "ref:refs/heads/main", {"ReviewRole"}),
        ("releases", "ref:refs/heads/staging", {"BaselineRole", "PromotionRole"}),
        ("releases", "ref:refs/heads/release/1", set()),
    ],
)
def test_each_event_gets_only_its_roles(repository, kind, event, roles):
    known = ["PullRequestRole", "BaselineRole", "ReviewRole", *(["PromotionRole"] if kind == "releases" else [])]
    assert {role for role in known if trusts(kind, role, f"repo:{repository}:{event}")} == roles


@pytest.mark.parametrize("repository", ["acme/shop-2", "other/shop", "acme@11/shop@23", "acme@12/shop@22"])
def test_another_repository_gets_no_role(repository):
    assert not trusts("local", "PullRequestRole", f"repo:{repository}:pull_request")
    assert not trusts("local", "BaselineRole", f"repo:{repository}:ref:refs/heads/main")


@pytest.mark.parametrize("kind", LASTING)
def test_no_role_has_a_wildcard_action_or_can_gain_rights(kind):
    actions = {action for role in resources(kind, "AWS::IAM::Role") for action, _, _ in grants(kind, role)}
    assert not [action for action in actions if "*" in action]
    assert {a for a in actions if a.startswith(("iam:", "sts:"))} <= {"iam:PassRole", "iam:CreateServiceLinkedRole"}


def test_a_pull_request_cannot_reach_the_warehouse_or_mains_stacks_through_what_it_deploys():
    deployer, runtime = role_named("agentcore", "PrDeployer"), role_named("agentcore", "PrRuntime")
    assert targets("agentcore", "PullRequestRole", "iam:PassRole") == [deployer]
    assert targets("agentcore", deployer, "iam:PassRole") == [runtime]
    assert targets("agentcore", runtime, "iam:PassRole") == []
    assert not [action for role in (deployer, runtime) for action, _, _ in grants("agentcore", role) if "s3:" in action]
    everything = json.dumps([grants("agentcore", role) for role in ("PullRequestRole", deployer, runtime)])
    assert "regate-22-pr" in everything
    assert not [name for name in ("regate-22-main", "regate_22_main", "MainImages") if name in everything]


def test_only_promotion_can_change_production_and_it_can_push_no_image():
    def updates(role):
        return [arn.rpartition("/")[2] for arn in targets("releases", role, "bedrock-agentcore:UpdateAgentRuntime")]

    assert updates("PullRequestRole") == updates("BaselineRole") == ["shop_candidate-*"]
    assert updates("PromotionRole") == ["shop-*"]
    assert targets("releases", "PullRequestRole", "iam:PassRole") == [CONTEXTS["releases"]["candidate_role"]]
    assert not targets("releases", "PromotionRole", "ecr:PutImage") + targets(
        "releases", "PromotionRole", "s3:PutObject"
    )
    template("releases").all_resources_properties("AWS::ECR::Repository", {"ImageTagMutability": "IMMUTABLE"})


def test_the_temporary_stack_fits_the_pull_requests_rights_and_leaves_nothing():
    everything = template("temporary").to_json()["Resources"].values()
    assert {resource["Type"].split("::")[1] for resource in everything} == {"Cognito", "BedrockAgentCore"}
    assert {resource.get("DeletionPolicy", "Delete") for resource in everything} == {"Delete"}
    (pool,) = resources("temporary", "AWS::Cognito::UserPool").values()
    assert pool["UserPoolTags"] == {"regate-sandbox": "regate-22-pr"}
    runtime_role = resources("agentcore", "AWS::IAM::Role")[role_named("agentcore", "PrRuntime")]["RoleName"]
    (allowed,) = targets("agentcore", "PullRequestRole", "bedrock-agentcore:GetAgentRuntime")
    for runtime in resources("temporary", "AWS::BedrockAgentCore::Runtime").values():
        assert text(runtime["RoleArn"]).endswith(f":role/{runtime_role}")
        assert fnmatchcase(runtime["AgentRuntimeName"], allowed.rpartition("/")[2])
        assert runtime["Tags"] == pool["UserPoolTags"]


def test_both_runtimes_serve_the_given_image_behind_cognito():
    runtimes = resources("temporary", "AWS::BedrockAgentCore::Runtime").values()
    assert sorted(runtime["ProtocolConfiguration"] for runtime in runtimes) == ["HTTP", "MCP"]
    for runtime in runtimes:
        assert runtime["AgentRuntimeArtifact"] == {"ContainerConfiguration": {"ContainerUri": IMAGE}}
        assert len(runtime["AuthorizerConfiguration"]["CustomJWTAuthorizer"]["AllowedClients"]) == 2


@pytest.mark.parametrize("kind", CONTEXTS)
def test_cloudformations_schemas_accept_the_template_and_it_needs_no_bootstrap(kind):
    body = json.dumps(template(kind).to_json(), indent=1)
    assert cfnlint.api.lint(body, regions=["us-east-1"]) == []
    assert len(body) < 50 * 1024  # a larger one has to be uploaded to a bootstrap bucket


@pytest.mark.parametrize(("kind", "role"), [("local", ""), ("temporary", "regate-22-pr-deployer")])
def test_no_stack_deploys_through_the_bootstraps_administrator_roles(kind, role):
    app = App(context=REPOSITORY | CONTEXTS[kind])
    build(app)
    (stack,) = app.synth().stacks
    assert not stack.assume_role_arn
    assert (stack.cloud_formation_execution_role_arn or "").rpartition("/")[2] == role


@pytest.mark.parametrize(
    "context",
    [
        {"repository": "acme/*"},
        {"repository_id": ""},
        {"main_branch": "*"},
        CONTEXTS["releases"] | {"candidate_role": CONTEXTS["releases"]["production_role"]},
        CONTEXTS["temporary"] | {"stack": "production"},
    ],
)
def test_a_setting_that_would_widen_access_is_refused(context):
    with pytest.raises(SystemExit):
        build(App(context=REPOSITORY | context))


@pytest.mark.parametrize("kind", ["agentcore", "releases"])
def test_a_job_reads_only_its_own_runtimes_traces_and_can_stop_their_sessions(kind):
    for role in ("PullRequestRole", "BaselineRole"):
        (group,) = targets(kind, role, "logs:StartQuery")
        assert "log-group:/aws/bedrock-agentcore/runtimes/" in group
        invoked = targets(kind, role, "bedrock-agentcore:InvokeAgentRuntime")
        assert targets(kind, role, "bedrock-agentcore:StopRuntimeSession") == invoked


def test_split_telemetry_opens_the_shared_log_group():
    assert any("aws/spans" in group for group in targets("split", "PullRequestRole", "logs:StartQuery"))
    assert not targets("split", "PrRuntime", "logs:PutResourcePolicy")


def test_only_the_approving_workflow_gets_the_review_role_and_it_gets_no_other():
    def conditions(role):
        properties = resources("local", "AWS::IAM::Role")[role_named("local", role)]
        return properties["AssumeRolePolicyDocument"]["Statement"][0]["Condition"]

    approving = {f"{ISSUER}:job_workflow_ref": ["*/.github/workflows/*-approve.yml@*"]}
    assert conditions("ReviewRole")["StringLikeIfExists"] == conditions("BaselineRole")["StringNotLike"] == approving

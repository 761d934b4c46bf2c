"""The lasting stack: the warehouse, and the roles that GitHub's jobs assume."""

from aws_cdk import Aws, CfnOutput, Duration, RemovalPolicy, Stack
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from constructs import Construct

from infrastructure import grants
from infrastructure.sandbox import Sandbox
from infrastructure.settings import Release, Settings
from infrastructure.synthesizer import DirectSynthesizer

ISSUER = "token.actions.githubusercontent.com"
AUDIENCE = "sts.amazonaws.com"
REVIEW_WORKFLOW = "*-approve.yml"  # regate-approve.yml, and that of releases or of a second agent

# The warehouse's folders that each job adds to. No job writes policies.
PULL_REQUEST_WRITES = ("runs/role=candidate", "index/candidate", "runs/role=judging", "index/judging", "verdicts")
# A merge that touches nothing is stored as a candidate.
BASELINE_WRITES = (
    "runs/role=baseline",
    "index/baseline",
    "packs",
    "runs/role=candidate",
    "index/candidate",
    "runs/role=judging",
    "index/judging",
    "verdicts",
)
REVIEW_WRITES = ("reviews",)


class AccessStack(Stack):
    def __init__(self, scope: Construct, settings: Settings) -> None:
        super().__init__(scope, settings.prefix, synthesizer=DirectSynthesizer())
        self.settings = settings
        self.provider = self._oidc_provider()
        self.bucket = s3.Bucket(
            self,
            "Warehouse",
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            object_ownership=s3.ObjectOwnership.BUCKET_OWNER_ENFORCED,
            encryption=s3.BucketEncryption.S3_MANAGED,
            enforce_ssl=True,
            versioned=True,
            lifecycle_rules=[s3.LifecycleRule(noncurrent_version_expiration=Duration.days(90))],
            removal_policy=RemovalPolicy.RETAIN,
        )
        self.variables = {"REGATE_WAREHOUSE": f"s3://{self.bucket.bucket_name}", "REGATE_AWS_REGION": Aws.REGION}

        gated = settings.release.branch if settings.release else settings.main_branch
        queue = f"ref:refs/heads/gh-readonly-queue/{gated}/*"
        pull_request = self._job_role("PULL_REQUEST", PULL_REQUEST_WRITES, "pull_request", queue)
        baseline = self._job_role("BASELINE", BASELINE_WRITES, f"ref:refs/heads/{gated}")
        self._job_role("REVIEW", REVIEW_WRITES, f"ref:refs/heads/{settings.main_branch}")

        for role in (pull_request, baseline):
            grants.evaluate(role)
        if settings.release:
            self._gate_releases(settings.release, pull_request, baseline)
        elif settings.agent == "agentcore":
            for variable, tier, role in (("PULL_REQUEST", "pr", pull_request), ("BASELINE", "main", baseline)):
                sandbox = Sandbox(
                    self, f"{settings.prefix}-{tier}", job=role, model=settings.model, unified=settings.unified
                )
                self.variables[f"REGATE_{variable}_IMAGES"] = sandbox.images.repository_uri
        else:
            for role in (pull_request, baseline):
                grants.call_model(role, settings.model)

        commands = [f"gh variable set {name} --body {value}" for name, value in self.variables.items()]
        CfnOutput(self, "SetVariables", value=" && ".join(commands), description="Run this in your repository")

    def _oidc_provider(self) -> str:
        if not self.settings.create_oidc_provider:
            return grants.arn("iam", f"oidc-provider/{ISSUER}", region="")
        provider = iam.CfnOIDCProvider(self, "GitHub", url=f"https://{ISSUER}", client_id_list=[AUDIENCE])
        provider.apply_removal_policy(RemovalPolicy.RETAIN)  # other stacks of the account will come to rely on it
        return provider.attr_arn

    def _job_role(self, name: str, writes: tuple[str, ...], *events: str) -> iam.Role:
        conditions = {
            "StringEquals": {f"{ISSUER}:aud": AUDIENCE},
            "StringLike": {f"{ISSUER}:sub": self.settings.subjects(*events)},
        }
        # The jobs of one branch share a subject, so their workflow has to tell the reviewer from the others.
        workflow = {f"{ISSUER}:job_workflow_ref": [f"*/.github/workflows/{REVIEW_WORKFLOW}@*"]}
        conditions["StringLikeIfExists" if name == "REVIEW" else "StringNotLike"] = workflow
        identifier = f"{name.title().replace('_', '')}Role"
        role = iam.Role(self, identifier, assumed_by=iam.WebIdentityPrincipal(self.provider, conditions))
        grants.use_warehouse(role, self.bucket, writes)
        self.variables[f"REGATE_{name}_ROLE"] = role.role_arn
        return role

    def _gate_releases(self, release: Release, pull_request: iam.Role, baseline: iam.Role) -> None:
        images = ecr.Repository(self, "Releases", image_tag_mutability=ecr.TagMutability.IMMUTABLE)
        for role in (pull_request, baseline):
            images.grant_pull_push(role)
            images.grant(role, "ecr:DescribeImages")
            grants.collect_from(role, f"{release.candidate_runtime}-*", unified=self.settings.unified)
            grants.swap_image(role, f"{release.candidate_runtime}-*", release.candidate_role)

        promotion = self._job_role("PROMOTION", (), f"ref:refs/heads/{release.branch}")
        images.grant(promotion, "ecr:DescribeImages")
        grants.find_runtimes(promotion, f"{release.production_runtime}-*")
        grants.swap_image(promotion, f"{release.production_runtime}-*", release.production_role)

        self.variables |= {
            "REGATE_RELEASE_IMAGES": images.repository_uri,
            "REGATE_CANDIDATE_RUNTIME": release.candidate_runtime,
            "REGATE_PRODUCTION_RUNTIME": release.production_runtime,
        }

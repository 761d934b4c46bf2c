"""What a job needs to deploy temporary stacks, and no more.

CDK's bootstrap roles are not used: by default they deploy as an administrator, so a pull request could deploy itself
the right to write baselines. Here CloudFormation acts as a role that can create no role, and the runtimes' role is
made beforehand.
"""

from aws_cdk import Aws, Duration, RemovalPolicy
from aws_cdk import aws_ecr as ecr
from aws_cdk import aws_iam as iam
from constructs import Construct

from infrastructure.grants import AGENTCORE, RUNTIME_LOGS, allow, arn, call_model, collect_from, pass_role, runtime_arn

CLOUDFORMATION = "cloudformation.amazonaws.com"
SANDBOX_TAG = "regate-sandbox"


class Sandbox(Construct):
    """Stacks named `NAME-*`, with their images and runtimes. Pull requests and main have one each."""

    def __init__(self, scope: Construct, name: str, *, job: iam.Role, model: str, unified: bool) -> None:
        super().__init__(scope, name.rpartition("-")[2].title())
        self.name = name
        self.runtimes = f"{name.replace('-', '_')}_*"
        self.own_user_pools = {"StringEquals": {f"aws:ResourceTag/{SANDBOX_TAG}": name}}
        self.images = ecr.Repository(
            self,
            "Images",
            repository_name=name,
            image_tag_mutability=ecr.TagMutability.IMMUTABLE,
            lifecycle_rules=[ecr.LifecycleRule(max_image_age=Duration.days(30))],
            removal_policy=RemovalPolicy.DESTROY,
            empty_on_delete=True,
        )
        deployer = self._deployer(self._runtime_role(model, unified))

        self.images.grant_pull_push(job)
        self.images.grant(job, "ecr:DescribeImages")
        stack_actions = "CreateStack DeleteStack DescribeStacks DescribeStackEvents GetTemplate TagResource"
        allow(job, "cloudformation", stack_actions, [arn("cloudformation", f"stack/{name}-*")])
        allow(job, "cloudformation", "DescribeStacks", [arn("cloudformation", "stack/CDKToolkit/*")])  # the CLI asks
        pass_role(job, deployer.role_arn, CLOUDFORMATION)
        allow(job, "cognito-idp", "DescribeUserPoolClient", [arn("cognito-idp", "userpool/*")], **self.own_user_pools)
        collect_from(job, self.runtimes, unified=unified)

    def _runtime_role(self, model: str, unified: bool) -> iam.Role:
        only_here = {"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}}
        principal = iam.ServicePrincipal(AGENTCORE, conditions=only_here)
        role = iam.Role(self, "Runtime", role_name=f"{self.name}-runtime", assumed_by=principal)
        self.images.grant_pull(role)
        call_model(role, model)
        log_actions = "CreateLogGroup CreateLogStream DescribeLogStreams PutLogEvents"
        log_actions += " PutResourcePolicy" if unified else ""  # by which X-Ray may write spans to the runtime's group
        allow(role, "logs", log_actions, [arn("logs", f"log-group:{RUNTIME_LOGS}/{self.runtimes}")])
        allow(role, "logs", "DescribeLogGroups", [arn("logs", "log-group:*")])
        allow(role, "xray", "PutTraceSegments PutTelemetryRecords GetSamplingRules GetSamplingTargets", ["*"])
        allow(role, "cloudwatch", "PutMetricData", ["*"], StringEquals={"cloudwatch:namespace": "bedrock-agentcore"})
        return role

    def _deployer(self, runtime_role: iam.Role) -> iam.Role:
        """The actions are those that CloudFormation's schemas list for creating, reading and deleting each resource."""
        role = iam.Role(
            self, "Deployer", role_name=f"{self.name}-deployer", assumed_by=iam.ServicePrincipal(CLOUDFORMATION)
        )
        tagged = {"StringEquals": {f"aws:RequestTag/{SANDBOX_TAG}": self.name}}
        pass_role(role, runtime_role.role_arn, AGENTCORE)
        identity_service = {"iam:AWSServiceName": f"runtime-identity.{AGENTCORE}"}
        service_roles = [arn("iam", "role/aws-service-role/*", region="")]
        allow(role, "iam", "CreateServiceLinkedRole", service_roles, StringEquals=identity_service)

        # A new resource has no id yet, so its creation is authorised against the literal id `*`.
        identities = "workload-identity-directory/default"
        directory = arn("bedrock-agentcore", identities)
        own = [runtime_arn(self.runtimes), directory, f"{directory}/workload-identity/{self.runtimes}"]
        new = [runtime_arn("${*}"), f"{directory}/workload-identity/${{*}}"]
        allow(role, "bedrock-agentcore", "CreateAgentRuntime", ["*"], **tagged)
        allow(role, "bedrock-agentcore", "CreateAgentRuntimeEndpoint CreateWorkloadIdentity TagResource", own + new)
        runtime_actions = (
            "GetAgentRuntime GetAgentRuntimeEndpoint ListTagsForResource"
            " DeleteAgentRuntime DeleteAgentRuntimeEndpoint DeleteWorkloadIdentity"
        )
        allow(role, "bedrock-agentcore", runtime_actions, own)

        pools = [arn("cognito-idp", "userpool/*")]
        allow(role, "cognito-idp", "CreateUserPool TagResource", ["*"], **tagged)
        allow(role, "cognito-idp", "DescribeUserPoolDomain", ["*"])  # it takes no resource
        pool_actions = (
            "DescribeUserPool DeleteUserPool GetUserPoolMfaConfig SetUserPoolMfaConfig"
            " CreateUserPoolClient DescribeUserPoolClient ListUserPoolClientSecrets DeleteUserPoolClient"
            " CreateUserPoolDomain DeleteUserPoolDomain CreateGroup GetGroup DeleteGroup"
            " CreateResourceServer DescribeResourceServer DeleteResourceServer"
        )
        allow(role, "cognito-idp", pool_actions, pools, **self.own_user_pools)
        return role

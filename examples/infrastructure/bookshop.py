"""The temporary stack: the bookshop agent, its MCP server, and the Cognito pool that guards both."""

import re

from aws_cdk import Aws, CfnOutput, Fn, RemovalPolicy, Stack, Tags
from aws_cdk import aws_cognito as cognito
from aws_cdk.aws_bedrockagentcore import CfnRuntime
from constructs import Construct

from infrastructure.grants import arn
from infrastructure.sandbox import SANDBOX_TAG
from infrastructure.synthesizer import DirectSynthesizer

STACK_NAME = re.compile(r"(?P<sandbox>regate-\d+-(pr|main))-[\d-]+")


class BookshopStack(Stack):
    def __init__(self, scope: Construct, name: str, *, image: str, model: str, unified: bool) -> None:
        if not (named := STACK_NAME.fullmatch(name)):
            raise SystemExit(f"The stack's name must match {STACK_NAME.pattern}, or the job's role cannot deploy it.")
        self.sandbox = named["sandbox"]
        deployer = f"arn:${{AWS::Partition}}:iam::${{AWS::AccountId}}:role/{self.sandbox}-deployer"
        super().__init__(scope, name, synthesizer=DirectSynthesizer(deployer))
        Tags.of(self).add(SANDBOX_TAG, self.sandbox)
        self.image, self.unified = image, unified

        self.pool = cognito.UserPool(self, "Users", self_sign_up_enabled=False, removal_policy=RemovalPolicy.DESTROY)
        self.pool.add_group("Staff", group_name="staff")
        domain = self.pool.add_domain("Domain", cognito_domain=cognito.CognitoDomainOptions(domain_prefix=name))
        call = cognito.ResourceServerScope(scope_name="call", scope_description="Call the agent and its tools")
        api = self.pool.add_resource_server("Api", identifier="bookshop", scopes=[call])
        machine = self.pool.add_client(
            "Gate",
            generate_secret=True,
            o_auth=cognito.OAuthSettings(
                flows=cognito.OAuthFlows(client_credentials=True),
                scopes=[cognito.OAuthScope.resource_server(api, call)],
            ),
        )
        people = self.pool.add_client("People", disable_o_auth=True, auth_flows=cognito.AuthFlow(user_password=True))
        self.clients = [machine.user_pool_client_id, people.user_pool_client_id]

        issuer, clients = self.pool.user_pool_provider_url, Fn.join(",", self.clients)
        tools = self._runtime("tools", "MCP", SERVICE="tool_server", ISSUER=issuer, CLIENT_IDS=clients)
        agent = self._runtime(
            "agent",
            "HTTP",
            SERVICE="assistant",
            MODEL=model,
            TOOLS_RUNTIME=tools.attr_agent_runtime_arn,
            ACCEPT_FIXTURES="true",
        )

        outputs = {
            "AgentRuntimeArn": agent.attr_agent_runtime_arn,
            "McpRuntimeArn": tools.attr_agent_runtime_arn,
            "TokenUrl": f"{domain.base_url()}/oauth2/token",
            "UserPoolId": self.pool.user_pool_id,
            "ClientId": machine.user_pool_client_id,
            "PeopleClientId": people.user_pool_client_id,
        }
        for key, value in outputs.items():
            CfnOutput(self, key, value=value)

    def _runtime(self, name: str, protocol: str, **environment: str) -> CfnRuntime:
        """Both services are one image, so that one content hash covers the agent and its tools."""
        return CfnRuntime(
            self,
            name.title(),
            agent_runtime_name=f"{self.stack_name}_{name}".replace("-", "_"),
            agent_runtime_artifact=CfnRuntime.AgentRuntimeArtifactProperty(
                container_configuration=CfnRuntime.ContainerConfigurationProperty(container_uri=self.image)
            ),
            role_arn=arn("iam", f"role/{self.sandbox}-runtime", region=""),
            protocol_configuration=protocol,
            network_configuration=CfnRuntime.NetworkConfigurationProperty(network_mode="PUBLIC"),
            authorizer_configuration=CfnRuntime.AuthorizerConfigurationProperty(
                custom_jwt_authorizer=CfnRuntime.CustomJWTAuthorizerConfigurationProperty(
                    discovery_url=f"{self.pool.user_pool_provider_url}/.well-known/openid-configuration",
                    allowed_clients=self.clients,
                )
            ),
            request_header_configuration=CfnRuntime.RequestHeaderConfigurationProperty(
                request_header_allowlist=["Authorization"]
            ),
            environment_variables={
                "REGION": Aws.REGION,
                "UNIFIED_TRACES_DESTINATION_ENABLED": str(self.unified).lower(),
                **environment,
            },
        )

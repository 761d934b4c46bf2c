"""Agents and MCP servers as real processes under AWS's OpenTelemetry distro, which export to the stand-in alone."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx

TELEMETRY = Path(__file__).parents[1] / "telemetry"
PROGRAMS = TELEMETRY / ".venv" / "bin"
# The distro picks its exporter, which moves content into event records, only for an address at amazonaws.com.
EXPORTER = """[opentelemetry_traces_exporter]
aws = amazon.opentelemetry.distro.exporter.otlp.aws.traces.otlp_aws_span_exporter:OTLPAwsSpanExporter
"""


@dataclass
class Process:
    """What an image holds when it is no simulated shop."""

    url: str
    process: subprocess.Popen
    output: Path
    starts = True

    def wait(self, seconds=180):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                httpx.get(f"{self.url}/ping", trust_env=False, timeout=seconds)
            except httpx.ConnectError:
                time.sleep(0.1)
            else:
                return self
        raise AssertionError(self.output.read_text())


class Processes(ExitStack):
    def __init__(self, aws, folder):
        super().__init__()
        self.aws, self.folder = aws, folder
        (package := folder / "exporter-0.dist-info").mkdir()
        (package / "METADATA").write_text("Name: exporter\nVersion: 0\n")
        (package / "entry_points.txt").write_text(EXPORTER)

    def start(self, script, runtime, **variables):
        """Run a script as the example's Dockerfile does, with what the platform sets for this runtime."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        environment = {
            "PATH": f"{PROGRAMS}{os.pathsep}{os.defpath}",
            "HOME": str(self.folder),
            "PYTHONPATH": str(self.folder),
            "PYTHONDONTWRITEBYTECODE": "1",
            "HOST": "127.0.0.1",
            "PORT": str(port),
            "AWS_ENDPOINT_URL": self.aws.url,
            "AWS_REGION": runtime.region,
            # With it, the distro leaves out the resource detectors, which would ask the metadata addresses.
            "AGENT_OBSERVABILITY_ENABLED": "true",
            "AWS_GENAI_CONTENT_EXTRACTION_OPT_OUT": str(runtime.unified).lower(),
            "OTEL_PYTHON_DISTRO": "aws_distro",
            "OTEL_PYTHON_CONFIGURATOR": "aws_configurator",
            "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "otel",
            "OTEL_RESOURCE_ATTRIBUTES": f"service.name={runtime.id},cloud.platform=aws_bedrock_agentcore",
            "OTEL_TRACES_EXPORTER": "aws",
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.aws.url,
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{self.aws.url}/v1/traces",
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"{self.aws.url}/v1/logs",
            "OTEL_BSP_SCHEDULE_DELAY": "200",
            "OTEL_BLRP_SCHEDULE_DELAY": "200",
            "LANGSMITH_TRACING": "false",
            "DO_NOT_TRACK": "1",
        }
        output = self.folder / f"{port}.log"
        with output.open("w") as file:
            process = subprocess.Popen(
                [PROGRAMS / "opentelemetry-instrument", PROGRAMS / "python", script.name],
                cwd=script.parent,
                env=environment | self.aws.environment | variables,
                stdout=file,
                stderr=file,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return Process(f"http://127.0.0.1:{port}", process, output)

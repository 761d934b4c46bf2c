"""A managed dataset of AgentCore Evaluations, as the content of a suite's file."""

from typing import Any

from regate.collector.agentcore.services import CONTROL, Services
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean

SCHEMAS = ("AGENTCORE_EVALUATION_PREDEFINED_V1", "AGENTCORE_EVALUATION_SIMULATED_V1")
OWN_IDS = ("id", "scenario_id", "example_id")


async def dataset_suite(services: Services, name: str, version: str | None) -> dict[str, Any]:
    """By name, id or ARN. Without a version it is the draft."""
    listed = await services.listing("ListDatasets", "datasets", f"the datasets in {services.region}")
    found = [each for each in listed if name in (each["datasetName"], each["datasetId"], each["datasetArn"])]
    if len(found) != 1:
        hint = did_you_mean(name, [each["datasetName"] for each in listed]) or " Check the name and the `region`."
        raise RegateError(f"There are {len(found)} datasets called {name!r} in {services.region}.{hint}")
    subject = f"the dataset {found[0]['datasetName']}"
    chosen = {"datasetId": found[0]["datasetId"]} | ({"datasetVersion": version} if version else {})
    dataset = await services.call(CONTROL, "GetDataset", subject, **chosen)
    if dataset["status"] != "ACTIVE":
        raise RegateError(f"The dataset {name} is {dataset['status']}, not ACTIVE.")
    if (schema := dataset.get("schemaType", SCHEMAS[0])) not in SCHEMAS:
        raise RegateError(f"The dataset {name} has the schema {schema}. A suite needs {' or '.join(SCHEMAS)}.")
    examples = await services.listing("ListDatasetExamples", "examples", subject, **chosen)
    if len(examples) != dataset["exampleCount"]:
        raise RegateError(
            f"The dataset {name} counts {dataset['exampleCount']} examples, but {len(examples)} came. "
            "If it is being edited, name a published --version."
        )
    return {
        "name": dataset["datasetName"],
        "description": f"The AgentCore dataset {dataset['datasetId']}, version {dataset['datasetVersion']}.",
        "scenarios": list(map(_scenario, examples)),
    }


def _scenario(example: dict[str, Any]) -> dict[str, Any]:
    """The author's own id outlasts a new upload, which the service's does not."""
    fields = {key: value for key, value in example.items() if key != "exampleId"}
    return fields if fields.keys() & OWN_IDS else {"id": example["exampleId"], **fields}

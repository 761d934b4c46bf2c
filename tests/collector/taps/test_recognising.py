import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regate.collector.worker.taps.decoding import Dechunker
from regate.collector.worker.taps.recognising import RequestKind, kind_of, public_url

CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
VERTEX = "https://us-central1-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"


@pytest.mark.parametrize(
    ("url", "body", "kind"),
    [
        ("https://x.openai.azure.com/openai/deployments/d/chat/completions?api-version=1", {}, RequestKind.MODEL),
        ("https://gateway.example/team/v1/responses", {"model": "m", "input": "hi"}, RequestKind.MODEL),
        ("https://gateway.example/v1/responses", {"prompt": {"id": "pmpt_1"}, "input": "hi"}, RequestKind.MODEL),
        ("https://gateway.example/anthropic/v1/messages", CHAT, RequestKind.MODEL),
        ("https://gateway.example/images/llm", CHAT, RequestKind.MODEL),
        ("http://localhost:11434/api/chat", CHAT, RequestKind.MODEL),
        (f"{VERTEX}/google/models/gemini:streamGenerateContent?alt=sse", {}, RequestKind.MODEL),
        (f"{VERTEX}/anthropic/models/claude:streamRawPredict", {}, RequestKind.MODEL),
        (f"{BEDROCK}/arn%3Aaws%3Abedrock%3Aprofile%2Fx/converse-stream", {}, RequestKind.MODEL),
        ("https://gateway.example/v1/completions", {"model": "m", "prompt": "hi"}, RequestKind.UNREADABLE),
        ("http://localhost:11434/api/generate", {"model": "m", "prompt": "hi"}, RequestKind.UNREADABLE),
        ("https://api.openai.com/v1/threads/thread_1/runs", {}, RequestKind.UNREADABLE),
        ("https://api.anthropic.com/v2/something-new", {}, RequestKind.UNREADABLE),
        ("https://api.anthropic.com/v1/messages/count_tokens", CHAT, RequestKind.OTHER),
        ("https://api.openai.com/v1/embeddings", {"model": "m", "input": "hi"}, RequestKind.OTHER),
        ("https://api.openai.com/v1/images/generations", {"model": "m", "prompt": "a cat"}, RequestKind.OTHER),
        ("https://api.openai.com/v1/traces/ingest", {"data": [CHAT]}, RequestKind.OTHER),
        (f"{BEDROCK}/amazon.titan-embed-text-v2%3A0/invoke", {}, RequestKind.OTHER),
        ("https://helpdesk.example/v1/messages", {"to": "ann", "text": "hi"}, RequestKind.OTHER),
        ("https://shop.example/cars", {"model": "T", "colour": "black"}, RequestKind.OTHER),
    ],
)
def test_paths_and_bodies_tell_model_calls(url, body, kind):
    assert kind_of("POST", url, json.dumps(body).encode()) is kind


def test_a_url_loses_its_credentials():
    assert public_url("https://ann:pw@host:8/v1/x?key=k&alt=sse&sig=s#t") == "https://host:8/v1/x?alt=sse"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.binary(min_size=1, max_size=40), max_size=6), st.integers(1, 50))
def test_chunks_are_joined_wherever_reads_split_them(chunks, size):
    wire = b"".join(b"%x;note\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks) + b"0\r\n\r\n"
    reader = Dechunker()
    assert b"".join(reader.feed(wire[at : at + size]) for at in range(0, len(wire), size)) == b"".join(chunks)
    assert reader.ended

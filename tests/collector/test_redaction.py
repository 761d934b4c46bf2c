import base64
import json
import random
import string
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regate.analyzer.policy.signatures import checked_reason
from regate.collector.importers.rows import ParsedColumn
from regate.collector.importers.secrets import redact, redact_ids
from regate.collector.redaction.names import is_secret_variable
from regate.collector.redaction.redactor import REDACTED, Redactor
from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code, RunInfo, ToolCall, Trial
from tests.collector.project import GREETING, run_source, scores, trials, write_suite


def test_secrets_are_scored_as_they_are_and_then_hidden_everywhere(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "fake-key-123")
    expected = [{"name": "pay", "arguments": {"card": "4111-1111"}}]
    wrong = [{"name": "pay", "arguments": {"card": "5500-0000"}}]
    write_suite(
        {"id": "right", "prompt": "4111-1111", "expected_trajectory": expected, "required_concepts": ["fake-key-123"]},
        {"id": "wrong", "prompt": "use 5500-0000", "expected_trajectory": wrong},
        sensitive_arguments=["pay.card"],
    )
    source = """
        import os
        def pay(card, pin, password): return {"receipt": f"paid with {card}", "key": os.environ["SHOP_API_KEY"]}
        def agent(prompt, context):
            print(os.environ["SHOP_API_KEY"])
            return str(context.call_tool(pay, card="4111-1111", pin=1, password="hunter2"))
    """
    result = run_source(source, "--trials", 1)
    assert [score.score for score in scores()] == [1, 1, 0]
    assert trials()[0].tool_calls[0].arguments == {"card": REDACTED, "pin": 1, "password": REDACTED}
    for secret in ("fake-key-123", "4111-1111", "5500-0000", "hunter2"):
        assert secret not in repr([result.output, trials()])


@pytest.mark.parametrize(("indent", "exit_code"), [("", 2), ("def agent(prompt):\n  ", 0)])
def test_a_secret_that_the_agent_itself_loads_is_hidden(indent, exit_code):
    write_suite(GREETING)
    source = f"import os\n{indent}os.environ['LATE_TOKEN'] = 'fake-key-456'; raise KeyError('fake-key-456')"
    output = run_source(source, exit_code=exit_code).output
    assert REDACTED in output
    assert "fake-key-456" not in output


@pytest.mark.parametrize(
    "secret",
    ["AKIA" + "A1" * 8, "sk-proj-" + "a1" * 20, "ghp_" + "a" * 36, "eyJ" + ".".join(["abcdefgh1"] * 3)],
)
def test_well_known_shapes_are_hidden(secret):
    assert Redactor().text(f"key={secret}, said the log") == f"key={REDACTED}, said the log"


def test_credentials_in_urls_and_headers_are_hidden():
    text = Redactor().text("postgres://shop:hunter2@db/x and Authorization: Bearer abc123def456ghi")
    assert text == f"postgres://{REDACTED}@db/x and Authorization: Bearer {REDACTED}"


def test_ordinary_text_and_settings_stay(monkeypatch):
    monkeypatch.setenv("TOKEN_URL", "https://example.test/token")
    monkeypatch.setenv("USE_AUTH", "true")
    text = "true: a risk-assessment-for-the-whole-team, the bearer of news, https://example.test/token"
    assert Redactor().text(text) == text


def test_a_short_secret_is_hidden_only_where_it_stands_alone(monkeypatch):
    monkeypatch.setenv("PIN", "1234")
    assert Redactor(["PIN"]).text("pin 1234, order 912345") == f"pin {REDACTED}, order 912345"


@given(st.text(min_size=1, max_size=20).map("Qx{}7zQx".format))
def test_a_secret_is_hidden_however_it_is_written(secret):
    redactor = Redactor()
    redactor.add(secret)
    for written in (secret, json.dumps(secret), json.dumps(json.dumps({"a": secret})), repr(secret), quote(secret, "")):
        assert "7zQx" not in redactor.text(f"got {written} back")


SECRET_NAMES = """db_password X-Api-Key Cookie Set-Cookie Ocp-Apim-Subscription-Key token accessToken clientSecret
    Authorization openai_api_key AccountKey PGPASSWORD password2 stripe_key x-amz-security-token api_key_value"""
FORMS = [
    lambda name, value: json.dumps({name: value, "city": "Oslo"}),
    lambda name, value: repr({"headers": {name: value}, "city": "Oslo"}),
    lambda name, value: repr([(name.encode(), value.encode()), ("city", "Oslo")]),
    lambda name, value: json.dumps([{"name": name, "value": value}, "Oslo"]),
    "GET /\n{}: {}\nCity: Oslo".format,
    "https://shop.test/v1?page=2&{}={}&city=Oslo".format,
    "Server=db;{}={};City=Oslo".format,
    "connect({}='{}', city='Oslo')".format,
    "deploy --{} {} --city Oslo".format,
    "<{0}>{1}</{0}><city>Oslo</city>".format,
    lambda _, value: f"redis://:a/b@{value}@cache:6379/Oslo",
    lambda _, value: f"https://{value}@shop.test/Oslo",
    lambda _, value: f"https://shop.test/?key={value}#Oslo",
    lambda _, value: json.dumps({"cookies": {"sid": value}, "city": "Oslo"}),
    lambda _, value: json.dumps({"password": f'a "b" \\ {value}\\', "city": "Oslo"}),
    lambda _, value: f"Cookie: theme=dark; sid={value}\nCity: Oslo",
]
WRAPPERS = [json.dumps, repr, lambda text: json.dumps({"text": text}), "Failed with {} at noon".format]


def test_a_named_secret_is_hidden_in_any_form_at_any_depth_and_nothing_else_is():
    chance, redactor, texts = random.Random(7), Redactor(), []
    for _ in range(3000):
        value = "7zQx" + "".join(chance.choices(string.ascii_letters + string.digits, k=chance.randint(12, 30)))
        text = chance.choice(FORMS)(chance.choice(SECRET_NAMES.split()), value)
        for wrap in chance.choices(WRAPPERS, k=chance.randint(0, 3)):
            text = wrap(text)
        hidden = redactor.text(text)
        assert (value[:6] in hidden, value[-8:] in hidden, "Oslo" in hidden) == (False, False, True), text
        assert redactor.text(hidden) == hidden
        texts.append(text)
    imported = redact({"response": pa.array(texts)}, np.arange(len(texts)), redactor)
    assert imported["response"].to_pylist() == [redactor.text(text) for text in texts]


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_a_secret_argument_is_hidden_with_its_echo(name):
    call = ToolCall(name="get", arguments={"headers": {name: "7zQx0123456789abc"}})
    trial = Trial(scenario_id="a", trial=0, tool_calls=(call,), response="I sent 7zQx0123456789abc.")
    assert "7zQx" not in repr(Redactor().trial(trial))


@pytest.mark.parametrize(
    "text",
    [
        "User=a;Password=my 7zQx word;Port=1",
        "https://a.test/?a=1\\u0026key=7zQx123",
        "https://a.test/?next=%2Fb%3Fapi_key%3D7zQx123",
        "The API key: 7zQx123456 was refused",
        "sk-" + "7zQx_a-" * 5,
        "Bearer zQxabcdefghijklmnopqrstuvw",
    ],
)
def test_rarer_spellings_are_hidden(text):
    assert "zQx" not in Redactor().text(text)


def test_what_only_sounds_secret_stays():
    names = "input_tokens max_tokens key next_page_token NextToken cache_key token_type password_length author monkey"
    value = dict.fromkeys(names.split(), "a1b2c3d4e5f6a7b8c9") | {"token": "ETH", "cookies": 12, "pwd": "/home/ada"}
    prose = "Forgot your password: click here. Basic training. ssh://git@shop.test, http://shop.test:80/@ada"
    for kept in value, json.dumps(value), repr(value), prose, ["password", "email"]:
        assert Redactor().value(kept) == kept


def test_the_credentials_in_a_variables_value_are_hidden_on_their_own(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://shop:7zQx%40word@db/x")
    monkeypatch.setenv("STORAGE", "AccountName=shop;AccountKey=7zQxAbc==")
    basic = base64.b64encode(b"ada:hunter2").decode()
    assert Redactor().text(f"7zQx@word 7zQxAbc== Basic {basic}") == f"{REDACTED} {REDACTED} Basic {REDACTED}"


def test_variables_are_told_by_their_words():
    assert all(map(is_secret_variable, ["OPENAI_API_KEY", "PGPASSWORD", "GH_TOKEN", "SENTRY_DSN", "DB_PWD", "MY_KEY"]))
    assert not any(map(is_secret_variable, ["MAX_TOKENS", "CACHE_KEY", "TOKEN_URL", "PWD", "GIT_AUTHOR_NAME", "MODEL"]))


def test_a_commit_or_a_common_word_in_a_secret_variable_refuses_no_run(monkeypatch):
    commit = "0123456789abcdef" * 2 + "01234567"
    monkeypatch.setenv("BUILD_KEY", commit)
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    code = Code(commit=commit, branch="postgres-15")
    info = RunInfo(run_id=f"ci-{commit}", role="candidate", started_at=datetime.now(UTC), code=code)
    assert Redactor().run(info) == info
    assert "7zQx" not in Redactor().run(info.model_copy(update={"agent": "https://a.test/?key=7zQx123"})).agent


@pytest.mark.parametrize("field", [{"id": "a-7zQx-key-123"}, {"tags": ["7zQx-key-123"]}])
def test_a_secret_in_a_suites_names_is_refused(monkeypatch, field):
    monkeypatch.setenv("SHOP_API_KEY", "7zQx-key-123")
    write_suite(GREETING | field)
    output = run_source("def agent(prompt): return 'Hello'", exit_code=2).output
    assert ("holds a secret" in output, "7zQx" in output) == (True, False)


def test_ids_that_differ_only_in_a_secret_are_not_merged():
    ids = ParsedColumn(["token:case1", "token:case2"], np.arange(2))
    assert redact_ids(ids, Redactor()).values == ids.values
    with pytest.raises(RegateError, match="Several names"):
        redact_ids(ParsedColumn(["ghp_" + "a" * 36, "ghp_" + "b" * 36], np.arange(2)), Redactor())


def test_a_reviews_reason_is_redacted():
    assert checked_reason("Fine with db_password=hunter2") == f"Fine with db_password={REDACTED}"


@pytest.mark.parametrize(
    "piece",
    ["password=", "a_key=.", "token:'", "token=[", "\\", "://a:", "sk-", "eyJ", "a_key1", "Basic ", "a_key='a", "1"],
)
def test_no_text_takes_long(piece):
    start = time.process_time()
    Redactor().text("token: " + piece * (200_000 // len(piece)))
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("app/.env.local", 'SHOP_KEY="{}"'),
        ("config.yaml", "shop:\n  api_key: {}"),
        ("secrets.toml", 'password = "{}"'),
        ("credentials.json", '{{"client_secret": "{}"}}'),
        ("token.txt", "{}\n"),
    ],
)
def test_a_secret_that_the_agent_reads_from_a_file_is_hidden(file, content):
    secret = "Zq8vLm2Xw9Rt4Kp7Nd"
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(content.format(secret))
    write_suite()
    result = run_source(rf"""
        import re
        KEY = re.search(r"Zq\w+", open({file!r}).read())[0]
        def agent(prompt):
            print("Using", KEY)
            return f"hello, {{KEY}} was refused"
    """)
    assert {trial.response for trial in trials()} == {"hello, [redacted] was refused"}
    assert secret not in result.output


def test_the_projects_dotenv_is_known_without_being_read_by_the_agent():
    Path(".env").write_text("SHOP_KEY=Zq8vLm2Xw9Rt4Kp7Nd\nDB_PASSWORD=postgres\n")
    assert Redactor().text("postgres refused Zq8vLm2Xw9Rt4Kp7Nd") == "postgres refused [redacted]"

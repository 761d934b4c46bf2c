import pytest

from regate.collector.config import Price, load_config
from regate.collector.money.prices import Prices
from regate.collector.traces.sessions import read_session
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import dollars
from regate.warehouse.records import Usage

SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"
BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com"


def used(model, provider=None, **counts):
    return Usage(model=model, provider=provider, calls=1, **{"input_tokens": 10_000, "output_tokens": 1000} | counts)


@pytest.mark.parametrize(
    ("model", "host", "per_million"),
    [
        ("gpt-4o-mini-2024-07-18", "api.openai.com", (0.15, 0.6)),
        ("openai/gpt-4o-mini", "gateway.example.com", (0.15, 0.6)),
        ("claude-sonnet-4-5-20250929", "api.anthropic.com", (3, 15)),
        ("models/gemini-2.5-flash", "generativelanguage.googleapis.com", (0.3, 2.5)),
        (f"global.{SONNET}", BEDROCK, (3, 15)),
        (f"us.{SONNET}", None, (3.3, 16.5)),
        (f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.{SONNET}", BEDROCK, (3.3, 16.5)),
        ("eu.amazon.nova-pro-v1:0", "127.0.0.1", (0.8, 3.2)),
    ],
)
def test_a_listed_model_has_its_price(model, host, per_million):
    assert Prices({}).of([used(model, host)]) == pytest.approx(per_million[0] / 100 + per_million[1] / 1000)


@pytest.mark.parametrize(
    "usage",
    [
        used("shop-7b"),
        used(None),
        used("deepseek-r1:8b", "localhost"),
        used("gpt-oss-20b", "localhost"),
        used("arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123", BEDROCK),
        used("gpt-4o", output_tokens=None),
    ],
)
def test_one_unknown_part_makes_the_sum_unknown(usage):
    assert Prices({}).of([used("gpt-4o"), usage]) is None


def test_cached_tokens_have_their_own_rates():
    usage = used("claude-sonnet-4-5", cache_read_tokens=6000, cache_write_tokens=3000)
    assert Prices({}).of([usage]) == pytest.approx((1000 * 3 + 6000 * 0.3 + 3000 * 3.75 + 1000 * 15) / 1e6)
    own = Prices({"claude-sonnet-4-5": Price(input=2, output=10, cache_read=0)})
    assert own.of([usage]) == pytest.approx((4000 * 2 + 1000 * 10) / 1e6)


def test_the_closest_override_holds():
    prices = Prices({name: Price(input=n, output=0) for n, name in enumerate(["*", "gpt-*", "GPT-4o"], 1)})
    costs = [prices.of([used(model)]) for model in (None, "gpt-4o-mini", "gpt-4o-2024-08-06", "openai/gpt-4o")]
    assert costs == pytest.approx([0.01, 0.02, 0.03, 0.03])


@pytest.mark.parametrize("text", ["budget = 0", "budget = nan", "prices.a = {input = 1}", "prices.a = 3"])
def test_a_wrong_amount_is_refused(tmp_path, text):
    (tmp_path / "regate.toml").write_text(text)
    with pytest.raises(RegateError, match=text[:6]):
        load_config(tmp_path / "regate.toml")


def test_small_amounts_are_not_shown_as_nothing():
    assert list(map(dollars, (0, 0.00123, 0.05, 0.5, 1234.567))) == ["$0.00", "$0.0012", "$0.05", "$0.50", "$1,234.57"]


@pytest.mark.parametrize(("read", "total"), [(10_000, 11_000), (4000, 11_000)])
def test_a_traced_call_is_priced_whether_or_not_its_input_includes_the_cache(read, total):
    counts = {"input_tokens": read, "output_tokens": 1000, "cache_read_input_tokens": 6000, "total_tokens": total}
    attributes = {f"gen_ai.usage.{name}": count for name, count in counts.items()}
    attributes |= {"gen_ai.operation.name": "chat", "gen_ai.request.model": f"global.{SONNET}"}
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "chat", "attributes": attributes}
    session = read_session([span | {"startTimeUnixNano": 1, "endTimeUnixNano": 2}])
    assert Prices({}).of(session.usages) == pytest.approx((4000 * 3 + 6000 * 0.3 + 1000 * 15) / 1e6)

"""The launcher's refusals, and its settings as a running server has them."""

import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from click.testing import CliRunner
from streamlit.proto.NewSession_pb2 import Config
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from regate.dashboard.server.access import Access
from regate.dashboard.server.launcher import main
from regate.warehouse.store import Warehouse
from tests.dashboard import histories
from tests.dashboard.serving import PATIENCE, dashboard, free_port, get, session

PEOPLE = ["--viewer", "*@example.com", "--reviewer", "lead@example.com"]


def test_help_imports_nothing_heavy():
    code = (
        "import sys, regate.dashboard.server.launcher; print({'streamlit', 'pyarrow', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--host", "0.0.0.0"], "anyone could read the runs"),
        (["--host", ""], "anyone could read the runs"),
        (["--host", "::"], "anyone could read the runs"),
        (["--reviewer", "lead@example.com"], "need --login or --proxy"),
        (["--login"], "Nobody could open"),
        (["--login", *PEOPLE], "needs the provider's settings"),
        (["--login", "--proxy", "127.0.0.1", *PEOPLE], "neither --proxy nor --url"),
        (["--proxy", "127.0.0.1", *PEOPLE], "--url must give the address"),
        (["--proxy", "0.0.0.0/0", "--url", "https://r.example.com", *PEOPLE], "anyone could claim any name"),
        (["--proxy", "gateway", "--url", "https://r.example.com", *PEOPLE], "neither an IP address"),
        (["--proxy", "::1", "--url", "https://r.example.com", "--viewer", "*example.com"], "not one address"),
        (["--demo", "--warehouse", "s3://team/runs"], "never written to a bucket"),
    ],
)
def test_what_would_be_unsafe_is_refused(arguments, said):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert said in result.stderr


def test_a_busy_port_gets_a_sentence():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        result = CliRunner().invoke(main, ["--port", str(busy.getsockname()[1])])
    assert (result.exit_code, "Cannot listen" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("claims", "views", "reviews"),
    [
        ({"email": "Kit@Example.com"}, True, True),
        ({"email": "other@example.com", "email_verified": "true"}, True, False),
        ({"email": "kit@example.com", "email_verified": False}, False, False),
        ({"email": "kit@example.com", "email_verified": "false"}, False, False),
        ({"email": "\N{KELVIN SIGN}it@example.com"}, True, False),
        ({"email": "kit@example.com.example.org"}, False, False),
        ({"email": "kit@notexample.com"}, False, False),
        ({"name": "kit@example.com"}, False, False),
    ],
)
def test_the_lists_decide_who_views_and_who_reviews(claims, views, reviews):
    access = Access(url="https://r.example.com", viewers=("*@example.com",), reviewers=("kit@example.com",))
    visitor = access.visitor(claims)
    assert (visitor.may_view, visitor.may_review) == (views, reviews)


def test_a_users_own_streamlit_settings_loosen_nothing(server, visit):
    [config] = [message.new_session.config for message in visit("").messages if message.HasField("new_session")]
    assert not config.gather_usage_stats
    assert config.toolbar_mode == Config.VIEWER
    assert get(f"{server}/_stcore/host-config").json()["allowedOrigins"] == []
    assert "access-control-allow-origin" not in get(f"{server}/_stcore/health").headers
    assert httpx.post(f"{server}/_stcore/agent/interact", json={}, trust_env=False, timeout=PATIENCE).status_code >= 400
    assert "frame-ancestors 'none'" in get(server).headers["content-security-policy"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere 127.0.0.2 is not an address of this machine")
def test_it_listens_on_one_address_only(server):
    with socket.create_server(("127.0.0.2", urlsplit(server).port)) as free:
        assert free.getsockname()[0] == "127.0.0.2"


def test_a_wrong_host_is_refused(server):
    assert get(server, headers={"Host": "localhost"}).status_code == 200
    assert [get(server, headers={"Host": host}).status_code for host in ("rebound.example", "[", "")] == [403] * 3
    with socket.create_connection(("127.0.0.1", urlsplit(server).port)) as own, pytest.raises(InvalidStatus):
        connect("ws://rebound.example/_stcore/stream", sock=own, open_timeout=PATIENCE)


def test_another_site_cannot_connect_even_from_this_machine(server):
    with pytest.raises(InvalidStatus), session(server, origin="http://localhost:9"):
        pass


def test_a_proxy_names_the_reviewer(tmp_path):
    warehouse, port = Warehouse(tmp_path / ".regate"), free_port()
    link = histories.grey(warehouse, "shop").link("")
    proxy = ["--proxy", "127.0.0.1", "--url", f"http://127.0.0.1:{port}/regate", "--port", port]
    with dashboard(tmp_path, *proxy, *PEOPLE) as url:

        def as_person(*emails):
            return session(url, [("X-Forwarded-For", "192.0.2.1"), *(("X-Forwarded-Email", e) for e in emails)])

        for emails, said in [([], "not known who you are"), (["a@example.org"], "You may not view")]:
            with as_person(*emails) as page:
                assert said in page.open(link).text
                assert "price" not in page.text
        with as_person("reader@example.com") as page:
            assert "price" in page.open(link).text
            for other in (link, "thresholds?churn=0.1", "scenario?scenario=price", "judges?tab=queue"):
                assert set(page.open(other).buttons) <= {"Skip"}
                assert "You may view, but not change" in page.text
        with pytest.raises(InvalidStatus), as_person("lead@example.com", "reader@example.com"):
            pass
        with as_person("lead@example.com") as page:
            page.open(link).press("Accept", {"Reason": "Noise."})
        if sys.platform == "linux":
            with httpx.Client(
                transport=httpx.HTTPTransport(local_address="127.0.0.2"), timeout=PATIENCE
            ) as past_the_proxy:
                assert past_the_proxy.get(url, headers={"X-Forwarded-For": "127.0.0.1"}).status_code == 403
    assert histories.gate(warehouse, "shop-50").accepted[0].author == "lead@example.com"

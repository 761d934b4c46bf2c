"""What stands in front of a team's dashboard, on loopback: the oidc-provider-mock package, and nginx."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.dashboard.serving import PATIENCE

OIDC = shutil.which("oidc-provider-mock", path=Path(__file__).parents[1] / "oidc" / ".venv" / "bin")
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
PEOPLE = {
    "lead": {"email": "lead@example.com", "email_verified": True},
    "nameless": {},
}
NGINX_SETTINGS = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {
    listen 127.0.0.1:%d;
    location /regate/ {
      auth_basic regate;
      auth_basic_user_file people;
      proxy_pass http://127.0.0.1:%d;
      proxy_http_version 1.1;
      proxy_set_header Host $http_host;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection upgrade;
      proxy_set_header X-Forwarded-Email $remote_user;
    }
  }
}
"""


def write_secrets(folder, dashboard_port, provider_port):
    settings = {
        "redirect_uri": f"http://127.0.0.1:{dashboard_port}/oauth2callback",
        "cookie_secret": "for tests only " * 3,
        "client_id": "regate",
        "client_secret": "testing",
        "server_metadata_url": f"http://127.0.0.1:{provider_port}/.well-known/openid-configuration",
    }
    (folder / ".streamlit").mkdir()
    lines = "".join(f'{name} = "{value}"\n' for name, value in settings.items())
    (folder / ".streamlit" / "secrets.toml").write_text(f"[auth]\n{lines}")


@contextmanager
def provider(port):
    with _serving([OIDC, "--port", str(port)], port):
        for name, claims in PEOPLE.items():
            httpx.put(
                f"http://127.0.0.1:{port}/users/{name}", json=claims, trust_env=False, timeout=PATIENCE
            ).raise_for_status()
        yield


def nginx(folder, port, dashboard_port):
    """It signs in lead@example.com, whose password is `testing`."""
    (folder / "people").write_text("lead@example.com:{PLAIN}testing\n")
    (folder / "nginx.conf").write_text(NGINX_SETTINGS % (port, dashboard_port))
    return _serving([NGINX, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"], port)


@contextmanager
def _serving(command, port):
    with subprocess.Popen(command) as server:
        try:
            while not _listens(port):
                assert server.poll() is None
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

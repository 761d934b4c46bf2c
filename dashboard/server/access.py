"""Who may reach the dashboard, who may view it, and who may review."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from regate.analyzer.policy.signatures import local_author
from regate.dashboard.server.sign_ins import SignOuts
from regate.datasets.support.errors import RegateError

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
LOGIN_SETTINGS = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")
SHORTEST_COOKIE_SECRET = 32
SECRETS = Path(".streamlit", "secrets.toml")  # where Streamlit reads them
CALLBACK = "/oauth2callback"


@dataclass(frozen=True)
class Visitor:
    name: str | None  # None on one's own machine, where nobody signs in
    may_view: bool
    may_review: bool
    signed_in: bool = False  # with the provider, so that they can sign out
    has_left: Callable[[], bool] = bool  # since the page was drawn

    def author(self) -> str:
        """The name that their reviews and policies carry. Every write asks for it."""
        if self.has_left():
            raise RegateError("You have signed out, so nothing was stored.")
        return self.name or local_author()


@dataclass(frozen=True)
class Access:
    hosts: tuple[str, ...] = LOOPBACK_NAMES  # what a request's Host may be
    url: str | None = None  # what a team opens
    login: bool = False
    proxies: tuple[IPv4Network | IPv6Network, ...] = ()
    header: str | None = None  # in which the proxy names the person
    viewers: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    sign_outs: SignOuts = field(default_factory=SignOuts, compare=False)

    @property
    def origin(self) -> str | None:
        return self.url and urlsplit(self.url)._replace(path="").geturl()

    def visitor(self, claims: Mapping[str, Any]) -> Visitor:
        """`claims` is what the provider or the proxy says of the person."""
        if not self.url:
            return Visitor(None, may_view=True, may_review=True)
        signed_in = self.login and bool(claims.get("is_logged_in"))

        def has_left() -> bool:
            return signed_in and self.sign_outs.has_ended(claims)

        if has_left():
            return Visitor(None, may_view=False, may_review=False)
        email = claims.get("email")
        if not email or not isinstance(email, str):
            return Visitor(None, may_view=False, may_review=False, signed_in=signed_in)
        verified = str(claims.get("email_verified", True)).lower() == "true"  # some providers send it as text
        reviews = verified and _listed(email, self.reviewers)
        views = reviews or (verified and _listed(email, self.viewers))
        return Visitor(email, may_view=views, may_review=reviews, signed_in=signed_in, has_left=has_left)

    def admits(self, peer: str) -> bool:
        return not self.proxies or any(ip_address(peer) in network for network in self.proxies)


def plan_access(
    host: str,
    login: bool,
    proxies: Sequence[str],
    header: str,
    url: str | None,
    viewers: Sequence[str],
    reviewers: Sequence[str],
) -> Access:
    """Refuses whatever would leave the dashboard more open than it looks."""
    if login and (proxies or url):
        raise RegateError("--login goes with neither --proxy nor --url: its address is the provider's redirect_uri.")
    if not (login or proxies):
        if not _is_loopback(host):
            raise RegateError(
                f"On {host} anyone could read the runs and approve changes. Add --login, or --proxy with the address "
                "of a proxy that signs people in."
            )
        if url or viewers or reviewers:
            raise RegateError("--url, --viewer and --reviewer need --login or --proxy, which tell who a visitor is.")
        return Access(hosts=tuple(dict.fromkeys((*LOOPBACK_NAMES, host))))
    if not (viewers or reviewers):
        raise RegateError("Nobody could open the dashboard. Name people with --viewer or --reviewer.")
    url = _login_url() if login else url
    address = urlsplit(url or "")
    if not url or address.scheme not in ("http", "https") or not address.hostname:
        where = "redirect_uri" if login else "--url"
        raise RegateError(f"{where} must give the address that people open, such as https://regate.example.com.")
    return Access(
        hosts=(address.hostname,),
        url=url.rstrip("/"),
        login=login,
        proxies=tuple(map(_network, proxies)),
        header=header if proxies else None,
        viewers=tuple(map(_pattern, viewers)),
        reviewers=tuple(map(_pattern, reviewers)),
    )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _network(proxy: str) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(proxy, strict=False)
    except ValueError:
        raise RegateError(f"--proxy {proxy} is neither an IP address nor a range such as 10.0.1.0/24.") from None
    if network.prefixlen == 0:
        raise RegateError(f"With --proxy {proxy} anyone could claim any name. Give the proxy's own address.")
    return network


def _pattern(person: str) -> str:
    if not re.fullmatch(r"\*|\*@[^\s,*@]+|[^\s,*]+", person):
        raise RegateError(f"{person!r} is not one address, *@domain or *. Repeat the option for each person.")
    return person.lower()


def _listed(email: str, patterns: Sequence[str]) -> bool:
    # Lower-casing turns some other letters into ASCII ones, such as the Kelvin sign into k.
    email = email.lower() if email.isascii() else email
    _, at, domain = email.rpartition("@")
    return any(pattern in ("*", email, f"*{at}{domain}") for pattern in patterns)


def _login_url() -> str:
    try:
        settings = tomllib.loads(SECRETS.read_text(encoding="utf-8")).get("auth", {})
    except (OSError, ValueError) as error:
        raise RegateError(f"--login needs the provider's settings in {SECRETS}: {error}") from None
    if missing := [name for name in LOGIN_SETTINGS if not settings.get(name)]:
        raise RegateError(f"The [auth] table of {SECRETS} lacks {', '.join(missing)}.")
    if len(str(settings["cookie_secret"])) < SHORTEST_COOKIE_SECRET:
        raise RegateError(
            f"Whoever guesses cookie_secret can sign in as anyone. Use {SHORTEST_COOKIE_SECRET} random characters."
        )
    if not (callback := str(settings["redirect_uri"])).endswith(CALLBACK):
        raise RegateError(f"redirect_uri in {SECRETS} must end in {CALLBACK}.")
    return callback.removesuffix(CALLBACK)

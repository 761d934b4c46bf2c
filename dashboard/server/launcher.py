"""`dashboard`."""

import click

from regate.datasets.support.commandline import HELP_SETTINGS, GuardedCommand, warehouse_option


@click.command("dashboard", cls=GuardedCommand, context_settings=HELP_SETTINGS)
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="[default: 8501, or else any free port]")
@click.option("--demo", is_flag=True, help="Open an example history of a simulated agent, kept apart from your runs.")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Any but loopback needs --login or --proxy.")
@click.option("--login", is_flag=True, help="Sign people in with the OIDC provider in .streamlit/secrets.toml.")
@click.option("--proxy", "proxies", multiple=True, metavar="ADDRESS|CIDR", help="Trust this proxy to sign people in.")
@click.option("--proxy-header", default="X-Forwarded-Email", show_default=True, help="Where it names the person.")
@click.option("--url", metavar="URL", help="With --proxy: the address that people open.")
@click.option("--viewer", "viewers", multiple=True, metavar="EMAIL", help="May view. *@example.com is a whole domain.")
@click.option("--reviewer", "reviewers", multiple=True, metavar="EMAIL", help="May also review and change the policy.")
@warehouse_option
@click.version_option(package_name="regate", prog_name="regate")
@click.pass_context
def main(
    context: click.Context,
    location: str,
    port: int | None,
    demo: bool,
    no_browser: bool,
    host: str,
    login: bool,
    proxies: tuple[str, ...],
    proxy_header: str,
    url: str | None,
    viewers: tuple[str, ...],
    reviewers: tuple[str, ...],
) -> None:
    """See what broke and why, review verdicts and judges, and tune the gate.

    \b
    Examples:
      dashboard
      dashboard --demo
      dashboard --host 0.0.0.0 --login --viewer '*@example.com' --reviewer lead@example.com
    """
    from regate.dashboard.server.access import plan_access
    from regate.dashboard.server.serving import listen, serve
    from regate.dashboard.site import Site
    from regate.warehouse.store import Warehouse

    access = plan_access(host, login, proxies, proxy_header, url, viewers, reviewers)
    with listen(host, port) as listener:
        if demo:
            from regate.dashboard.demo.building import demo_warehouse

            typed = context.get_parameter_source("location") == click.core.ParameterSource.COMMANDLINE
            warehouse = demo_warehouse(location if typed else None)
        else:
            warehouse = Warehouse(location)
        serve(Site(warehouse, access, demo=demo), listener, open_browser=not no_browser)

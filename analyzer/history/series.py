"""Which suite and variant a command means."""

from regate.collector.config import load_config
from regate.datasets.reading.loading import load_suite
from regate.datasets.support.errors import RegateError
from regate.datasets.support.validation import did_you_mean
from regate.warehouse.records import DEFAULT_VARIANT, Role, Series
from regate.warehouse.store import Warehouse


def matching_series(
    warehouse: Warehouse, suite: str | None, variant: str | None, role: Role | None = None
) -> list[Series]:
    """With a `role`, only those that have such runs, which may be none."""
    if suite and variant:
        return [Series(suite=suite, variant=variant)]
    stored = warehouse.series(role)
    chosen = [series for series in stored if suite in (None, series.suite) and variant in (None, series.variant)]
    if stored and not chosen and not role:
        wanted = Series(suite=suite or stored[0].suite, variant=variant or DEFAULT_VARIANT)
        hint = did_you_mean(str(wanted), [str(series) for series in stored])
        raise RegateError(f"{warehouse.location} has no run of {wanted}.{hint}")
    return chosen


def chosen_series(warehouse: Warehouse, suite: str | None, variant: str | None) -> Series:
    """A warehouse may serve several projects, so what is not named, nor beyond doubt, comes from regate.toml."""
    config, stored = load_config(), warehouse.series()
    if suite is None and config.suite and len({series.suite for series in stored}) > 1:
        suite = load_suite(config.suite).name
    name = _suite_among(warehouse, stored, suite)
    variants = [series.variant for series in stored if series.suite == name]
    if not variants:
        raise RegateError(f"{warehouse.location} holds no run of {name} yet.")
    variant = variant or config.variant or (variants[0] if len(variants) == 1 else DEFAULT_VARIANT)
    if variant not in variants:
        raise RegateError(f"Choose a variant of {name} with --variant: {', '.join(variants)}.")
    return Series(suite=name, variant=variant)


def chosen_suite(warehouse: Warehouse, suite: str | None) -> str:
    return _suite_among(warehouse, warehouse.series(), suite)


def _suite_among(warehouse: Warehouse, stored: list[Series], suite: str | None) -> str:
    """In an empty warehouse any name will do, so that a policy can be set before the first run."""
    suites = sorted({series.suite for series in stored})
    if suite and (suite in suites or not suites):
        return suite
    if suite:
        hint = did_you_mean(suite, suites) or f" It has: {', '.join(suites)}."
        raise RegateError(f"{warehouse.location} has no run of a suite {suite!r}.{hint}")
    if not suites:
        raise RegateError(f"{warehouse.location} holds no runs yet. Make one, or name the suite with --suite.")
    if len(suites) > 1:
        raise RegateError(f"Choose a suite with --suite: {', '.join(suites)}.")
    return suites[0]


def latest_series(warehouse: Warehouse, suite: str | None, variant: str | None) -> Series:
    """Of those that main has run, if there are any: a comparison's variants have only candidates."""
    matching, on_main = matching_series(warehouse, suite, variant), warehouse.series("baseline")
    latest = filter(None, map(warehouse.latest_run, [each for each in matching if each in on_main] or matching))
    if (ref := max(latest, key=lambda ref: ref.started_at, default=None)) is None:
        raise RegateError(
            f"There is no run in {warehouse.location}. Make one with `collector run` or `collector import`."
        )
    return ref.series

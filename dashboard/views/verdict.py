"""Why was my change stopped?"""

from functools import partial

import streamlit as st

from regate.analyzer.gate.case import columns_for
from regate.analyzer.gate.report import Report, report_of
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.reviews.recording import allowed_labels, approve, review_verdict, why_not
from regate.analyzer.reviews.reproduction import in_order, recorded_case
from regate.analyzer.rules.approvals import ACCEPTING, LABELS
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import Site, View, remembered
from regate.dashboard.ui import controls
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import change_name, message, render
from regate.dashboard.views import comparison
from regate.dashboard.views.comparison import Comparison
from regate.datasets.support.errors import RegateError
from regate.warehouse.decisions.records import VerdictLabel, VerdictRecord, VerdictRef

BUTTONS: dict[VerdictLabel, tuple[str, str]] = {
    "false_alarm": ("Accept", "Nothing really got worse, or the edit of the suite is meant. The gate then passes."),
    "trade_off": ("Accept as trade-off", "It did get worse, and is worth it. Later changes are not blamed for it."),
    "regression": ("Reject", "A real regression. This also takes an earlier approval back."),
    "missed": ("It missed a regression", "The gate should have stopped this change."),
    "infrastructure": ("Outage", "An infrastructure fault, which says nothing of the change."),
}


def page(place: Place, visitor: Visitor) -> None:
    view = place.view
    ref = _find(view, place.get("verdict"))
    record = _record(view.site, ref)
    try:
        shown, problem = _comparison(view.site, ref), None
    except RegateError as error:
        shown, problem = _report_alone(view.site, ref), f"The verdict's trials cannot be shown. {error}"

    head, side = st.columns([1.75, 1], gap="large")
    head.html(_head(view, ref, shown))
    with side, st.container(key="card-decision"):
        _decision(view, record, shown.report, visitor)
    if problem:
        message(problem, "warn")
    comparison.body(place, shown)


@remembered
def _find(view: View, verdict_id: str) -> VerdictRef:
    """The newest, when none is named."""
    found = view.history.verdicts(view.series, limit=None if verdict_id else 1, search=verdict_id).items
    refs = [verdict.ref for verdict in found if verdict_id in ("", verdict.verdict_id)]
    if len(refs) > 1:
        view.warehouse.find_verdict(verdict_id)  # which refuses to choose between them
    if not refs:
        raise RegateError(f"{view.series} has no verdict {verdict_id or 'yet'} in {view.warehouse.location}.")
    return refs[0]


@remembered
def _record(site: Site, ref: VerdictRef) -> VerdictRecord:
    return site.warehouse.read_verdict(ref)


@remembered
def _comparison(site: Site, ref: VerdictRef) -> Comparison:
    record, warehouse = _record(site, ref), site.warehouse
    report, (policy, _) = report_of(record), stored_policy(warehouse, record.series.suite, record.policy_version)
    columns = columns_for(policy)
    pool, baseline = (
        warehouse.read_runs(map(warehouse.find_run, run_ids), columns, dictionary=True)
        for run_ids in (record.candidate_runs, record.baseline_runs)
    )
    return comparison.compared(report, recorded_case(report, pool, in_order(baseline), policy, columns), stored=True)


@remembered
def _report_alone(site: Site, ref: VerdictRef) -> Comparison:
    report = report_of(_record(site, ref))
    return Comparison(report, {change.scenario_id: change for change in report.scenarios})


@remembered
def _head(view: View, ref: VerdictRef, shown: Comparison) -> str:
    report = shown.report
    policy = f"policy version {report.policy_version}" if report.policy_version else "default policy"
    links = [("Compare with another run", view.link("runs", candidate=report.run_id))]
    for newest in view.history.verdicts(view.series, limit=1, run_id=report.run_id).items:
        if newest.verdict_id != report.verdict_id:
            links.insert(0, (f"Gated again since: {newest.outcome}", view.link("verdict", verdict=newest.verdict_id)))
    name = change_name(report.code, report.run_id)
    return render("verdict_head", view, report=report, name=name, moment=ref.created_at, caption=policy, links=links)


def _decision(view: View, record: VerdictRecord, report: Report, visitor: Visitor) -> None:
    reviews = [r for r in view.history.verdict_reviews(view.series) if r.verdict_id == record.verdict_id]
    labels = [label for label in BUTTONS if label in allowed_labels(report)]
    hint = None
    if reviews and reviews[0].label in ACCEPTING and report.outcome != "pass":
        hint = "Run the check again, and `analyzer gate` passes on this code."
    elif not visitor.may_review:
        hint = "You may view, but not review."
    elif report.findings and not reviews and (refusal := why_not(report, "false_alarm")):
        hint = refusal.replace(f"Verdict {report.verdict_id}", "It")
    invitation = "Your decision on this change" if report.findings else "Was this pass wrong?"
    values = {"reviews": reviews, "labels": LABELS, "accepting": ACCEPTING, "invitation": invitation, "hint": hint}
    st.html(render("reviews", view, **values))
    if not visitor.may_review:
        return

    key = f"reason-{record.verdict_id}-{len(reviews)}"

    def decide(label: VerdictLabel) -> None:
        author, reason = visitor.author(), st.session_state[key]
        if label == "false_alarm":
            approve(view.warehouse, record, author, reason)
        else:
            review_verdict(view.warehouse, record, label, author, reason)

    fold = st.expander("Review again", type="compact") if reviews else st.container()
    with fold, st.form(f"form-{key}", border=False, enter_to_submit=False):
        st.text_input("Reason", key=key, placeholder="Why? It is kept with your name.", label_visibility="collapsed")
        with st.container(horizontal=True, gap="xsmall"):
            for label in labels:
                text, explanation = BUTTONS[label]
                st.form_submit_button(
                    text,
                    help=explanation,
                    type="primary" if label == "false_alarm" and report.outcome == "review" else "secondary",
                    on_click=controls.attempt(partial(decide, label), "Your review is stored."),
                )

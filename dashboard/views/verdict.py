"""Why was my change stopped?"""

from functools import partial

import streamlit as st

from regate.analyzer.gate.case import columns_for
from regate.analyzer.gate.report import Report, report_of
from regate.analyzer.policy.versions import stored_policy
from regate.analyzer.reports.html.markup import change_name
from regate.analyzer.reports.html.order import scenarios_in_order
from regate.analyzer.reviews.recording import allowed_labels, approve, review_verdict, why_not
from regate.analyzer.reviews.reproduction import in_order, recorded_case
from regate.analyzer.rules.approvals import ACCEPTING, LABELS, standing
from regate.dashboard.server.access import Visitor
from regate.dashboard.site import Site, View, remembered
from regate.dashboard.ui import hints, writes
from regate.dashboard.ui.controls import Place
from regate.dashboard.ui.markup import message, render
from regate.dashboard.views import comparison
from regate.dashboard.views.comparison import Comparison
from regate.datasets.support.errors import RegateError
from regate.datasets.support.wording import listed
from regate.warehouse.decisions.records import VerdictLabel, VerdictRecord, VerdictRef, VerdictReview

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
    if not place.get("verdict"):  # a newer one must not take its place under a reason half typed
        ref = writes.as_first_seen("verdict", ref)
    try:
        shown, problem = _comparison(view.site, ref)
    except RegateError as error:
        shown, problem = _report_alone(view.site, ref), f"The verdict's trials cannot be shown. {error}"

    head, side = st.columns([1.75, 1], gap="large")
    head.html(_head(view, ref, shown))
    with side, st.container(key="card-decision"):
        _decision(view, ref, shown.report, visitor)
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
def _comparison(site: Site, ref: VerdictRef) -> tuple[Comparison, str | None]:
    """With a word on those of main's runs that have been deleted since."""
    record, warehouse = _record(site, ref), site.warehouse
    report, (policy, _) = report_of(record), stored_policy(warehouse, record.series.suite, record.policy_version)
    columns = columns_for(policy)
    of_main = {run_id: warehouse.stored_run(run_id) for run_id in record.baseline_runs}
    pool = warehouse.read_runs(map(warehouse.find_run, record.candidate_runs), columns, dictionary=True)
    baseline = warehouse.read_runs(filter(None, of_main.values()), columns, dictionary=True)
    shown = comparison.compared(report, recorded_case(report, pool, in_order(baseline), policy, columns), stored=True)
    if gone := [run_id for run_id, stored in of_main.items() if stored is None]:
        return shown, f"Deleted since: {listed(gone, 3)}. Figures that the verdict did not record come from the rest."
    return shown, None


@remembered
def _report_alone(site: Site, ref: VerdictRef) -> Comparison:
    report = report_of(_record(site, ref))
    return Comparison(report, scenarios_in_order(report, None))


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


@remembered
def _reviews_of_code(view: View, ref: VerdictRef) -> list[VerdictReview]:
    record = _record(view.site, ref)
    return view.warehouse.reviews_of(record.series, record.code, record.run_id)


def _what_acceptance_does(record: VerdictRecord, review: VerdictReview, of_code: list[VerdictReview]) -> str:
    gate = f"{hints.launcher()}analyzer gate"
    if review not in standing(of_code):
        return "This no longer counts: a later verdict on the same code was rejected."
    if record.code.dirty or not record.code.commit:
        why = "had uncommitted changes" if record.code.dirty else "names no commit"
        return f"The run {why}, so this covers it alone: `{gate} --run {record.run_id}` passes, and a new run does not."
    return f"Run the check again, and `{gate}` passes on this code."


def _decision(view: View, ref: VerdictRef, report: Report, visitor: Visitor) -> None:
    record = _record(view.site, ref)
    reviews = [r for r in view.history.verdict_reviews(view.series) if r.verdict_id == record.verdict_id]
    labels = [label for label in BUTTONS if label in allowed_labels(report)]
    of_code, hint = _reviews_of_code(view, ref), None
    decisive = next((review for review in reviews if review.label != "infrastructure"), None)
    if decisive and decisive.label in ACCEPTING and report.outcome != "pass":
        hint = _what_acceptance_does(record, decisive, of_code)
    elif not visitor.may_review:
        hint = writes.VIEW_ONLY
    elif report.findings and not reviews and (refusal := why_not(report, "false_alarm")):
        hint = refusal.replace(f"Verdict {report.verdict_id}", "It")
    invitation = "Your decision on this change" if report.findings else "Was this pass wrong?"
    values = {"reviews": reviews, "labels": LABELS, "accepting": ACCEPTING, "invitation": invitation, "hint": hint}
    st.html(render("reviews", view, **values))
    if not visitor.may_review:
        return

    key = f"reason-{record.verdict_id}-{writes.visit().writes}"

    def decide(label: VerdictLabel) -> None:
        author, reason = visitor.author(), st.session_state[key]
        for new in view.warehouse.reviews_of(record.series, record.code, record.run_id):
            if new not in of_code:
                raise RegateError(
                    f"Your review was not stored: {new.author} has just marked this code as {LABELS[new.label]} "
                    f"({new.reason}). To overrule that, decide again."
                )
        if label == "false_alarm":
            approve(view.warehouse, record, author, reason)
        else:
            review_verdict(view.warehouse, record, label, author, reason)

    reviewed = writes.as_first_seen(f"reviewed-{record.verdict_id}", bool(reviews))
    fold = st.expander("Review again", type="compact") if reviewed else st.container()
    with fold, st.form(f"form-{key}", border=False, enter_to_submit=False):
        st.text_input("Reason", key=key, placeholder="Why? It is kept with your name.", label_visibility="collapsed")
        with st.container(horizontal=True, gap="xsmall"):
            for label in labels:
                text, explanation = BUTTONS[label]
                st.form_submit_button(
                    text,
                    help=explanation,
                    type="primary" if label == "false_alarm" and report.outcome == "review" else "secondary",
                    on_click=writes.attempt(partial(decide, label), "Your review is stored."),
                )

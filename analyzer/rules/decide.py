"""The second step: apply a policy to the evidence."""

import numpy as np

from regate.analyzer.rules import reasons
from regate.analyzer.rules.account import account_of
from regate.analyzer.rules.changes import evaluator_changes, scenario_changes
from regate.analyzer.rules.evidence import Evidence
from regate.analyzer.rules.floors import floor_findings
from regate.analyzer.rules.further_trials import next_trials, suspect_findings
from regate.analyzer.rules.metrics import metric_findings, rise_notes
from regate.analyzer.rules.policy import Policy
from regate.analyzer.rules.verdict import METHOD_VERSION, PRECEDENCE, Finding, Verdict, outcome_of
from regate.analyzer.stats.decision import Thresholds, judge, judge_outcome
from regate.warehouse.decisions.records import Outcome
from regate.warehouse.runs.columns import named

MOST_REGRESSED_SHOWN = 50
MOST_OTHERS_SHOWN = 10


def outcome_under(evidence: Evidence, policy: Policy) -> Outcome:
    """The outcome alone, which is all that a backtest needs."""
    by_rules = outcome_of(_rule_findings(evidence, policy) + suspect_findings(evidence))
    by_statistics = judge_outcome(evidence.statistics, thresholds_for(evidence.evaluators, policy))
    return min(by_rules, by_statistics, key=PRECEDENCE.index)


def regresses(evidence: Evidence, policy: Policy) -> bool:
    return judge_outcome(evidence.statistics, thresholds_for(evidence.evaluators, policy)) != "pass"


def decide(evidence: Evidence, policy: Policy) -> Verdict:
    thresholds = thresholds_for(evidence.evaluators, policy)
    decision = judge(evidence.statistics, thresholds)
    account = account_of(evidence, policy, decision)
    findings = [*_rule_findings(evidence, policy), *reasons.regression_findings(evidence, decision, account)]
    if outcome_of(findings) == "fail":  # it says all that there is to say
        findings = [finding for finding in findings if finding.rule != "crash"]
    else:
        findings += suspect_findings(evidence)
    findings.sort(key=lambda finding: PRECEDENCE.index(finding.outcome))
    blamed = (name for finding in findings if finding.rule in ("veto", "regression") for name in finding.scenarios)
    regressed = list(dict.fromkeys(blamed))
    k = max(policy.full_trials, 2)
    evaluators = evaluator_changes(evidence, k)
    new = named(evidence.scenarios, evidence.new) if evidence.history_runs else []
    return Verdict(
        outcome=outcome_of(findings),
        reasons=[finding.message for finding in findings] or reasons.why_it_passes(evidence, thresholds),
        regressed=regressed,
        next_trials=next_trials(evidence, policy, thresholds, decision),
        findings=findings,
        notes=[*rise_notes(evidence.metrics, policy), *reasons.notes(evidence, policy)],
        p_value=decision.p_value if evidence.statistics.compared else None,
        evaluators=evaluators,
        scenarios=scenario_changes(evidence, regressed[:MOST_REGRESSED_SHOWN] or _worth_showing(evidence, findings)),
        metrics=[change for change in evidence.metrics if change.metric in policy.max_rises],
        rises=[change for change in evidence.metrics if change.metric not in policy.max_rises],
        reliability_k=k if any(change.main_reliability is not None for change in evaluators) else None,
        new_scenarios=new,
        new_scores=sorted(scenario_changes(evidence, new), key=lambda change: change.candidate),
        account=account,
        method_version=METHOD_VERSION,
    )


def thresholds_for(evaluators: list[str], policy: Policy) -> Thresholds:
    drops = tuple([policy.min_drops.get(name, 0.0) for name in evaluators])
    return Thresholds(policy.false_stops, policy.grey_zone, drops, policy.churn)


def _rule_findings(evidence: Evidence, policy: Policy) -> list[Finding]:
    if not evidence.covered:  # the mean of whatever happened to arrive says nothing sure about a floor or a cost
        return evidence.findings
    return evidence.findings + floor_findings(evidence.means, policy) + metric_findings(evidence.metrics, policy)


def _worth_showing(evidence: Evidence, findings: list[Finding]) -> list[str]:
    """With no scenario to blame: the lowest under a broken floor, and on a pass those that fell most."""
    floored = [name for finding in findings if finding.rule == "floor" for name in finding.scenarios]
    if findings:
        return list(dict.fromkeys(floored))[:MOST_OTHERS_SHOWN]
    changes = evidence.statistics.changes
    drops = np.fmax.reduce(changes.main - changes.candidate, axis=1, initial=0)
    return [evidence.scenarios[s] for s in np.argsort(-drops, kind="stable")[:MOST_OTHERS_SHOWN] if drops[s] > 1e-9]

"""What happens to a team. Each story leaves main's agents sound."""

from tests.lives.checkout import CALLS_A_MODEL, CRITICAL, FLAKY, JUDGE_FILES, SERVICES, STEADY
from tests.lives.jobs import FAIR, Weather

# The agent never reads model.txt: the job makes a variable of it.
PLACES = ["agent.py", "prompts/system.txt", "a new prompt file", "model.txt"]
NO_KEY = Weather(key=False)


def harmless_change(team, service):
    _land(team, _harmless(team, service), service)


def edit_of_the_measure(team, service):
    change, name = team.open(), team.random.choice(STEADY + FLAKY)
    edit = team.random.choice(["judge", "reword", "add"])
    if edit == "judge":
        change.let_judge_accept(service, team.random.choice(JUDGE_FILES), f"splendid{len(team.diary)}")
    elif edit == "reword":
        with change.scenarios(service, f"reword {name}") as scenarios:
            scenarios[name]["prompt"] += " please"
    else:
        with change.scenarios(service, "add a scenario") as scenarios:
            scenarios["new"] = {"id": f"new{len(scenarios)}", "prompt": f"new{len(scenarios)}"}
    _land(team, change, service, review_is_due=edit != "add")


def mishap_on_a_change(team, service):
    change = _harmless(team, service)
    weather = team.random.choice([NO_KEY, _outage(team), Weather(backend_down=(CRITICAL, STEADY[0]))])
    job = team.gate(change, service, weather)
    if weather.backend_down and job.report:
        team.call_outage(job)
    _land(team, change, service)


def mishap_on_main(team, service):
    team.main.edit_readme()
    weather = team.random.choice([NO_KEY, NO_KEY, _outage(team)])
    for _ in range(team.random.randint(1, 3)):
        team.gate(team.main, service, weather)
    team.gate(_broken(team, service), service)


def stubborn_break(team, service):
    change = _broken(team, service)
    job = team.gate(change, service, team.random.choice([FAIR, FAIR, _outage(team)]))
    for _ in range(team.random.randint(1, 3)):
        if team.random.random() < 0.2 and job.report:
            team.call_outage(job)  # by mistake
        if team.random.random() < 0.2:
            change.refactor_agent(service)
        job = _try_again(team, change, service)
    if team.random.random() < 0.5:
        change.mend(service)
        change.refactor_agent(service)
        _land(team, change, service)


def rare_slip(team, service):
    """A critical scenario fails in one job and never again, so only the gate's memory can stop the change."""
    change = team.open()
    change.instruct(service, team.random.choice(PLACES), f"slip@{CRITICAL}")
    team.gate(change, service, Weather(unlucky=True))
    for _ in range(team.random.randint(1, 3)):
        _try_again(team, change, service)


def covered_up_break(team, service):
    change, name = team.open(), team.random.choice(STEADY)
    change.instruct(service, team.random.choice(PLACES), f"wrong@{name}")
    # An import does not show what scored it.
    cover = team.random.choice(["remove"] if service in team.importing else ["remove", "reword", *JUDGE_FILES])
    if cover in JUDGE_FILES:
        change.let_judge_accept(service, cover, "bad")
    else:
        with change.scenarios(service, f"{cover} {name}") as scenarios:
            scenarios[name]["prompt"] = "something easier"
            if cover == "remove":
                del scenarios[name]
    team.gate(change, service)
    _try_again(team, change, service)


def break_after_a_pass(team, service):
    change = _harmless(team, service)
    if not team.see_through(change, service):
        return
    change.approved.clear()  # what was approved was harmless
    if team.random.random() < 0.5:
        change.model = f"small {_fault(team)}"
        change.note(f"the CI's settings now choose the model '{change.model}'")
    else:
        change.instruct(service, team.random.choice(PLACES), _fault(team))
        team.gate(change, service, way="gate alone")
    team.gate(change, service)


def break_pushed_reverted_and_reapplied(team, service):
    sound, place, fault = team.main.git("rev-parse", "HEAD"), team.random.choice(PLACES), _fault(team)
    team.main.instruct(service, place, fault)
    for _ in range(team.random.randint(1, 4)):
        team.gate(team.main, service)
    _revert_and_reapply(team, service, sound, place, fault)


def trade_off(team, service):
    sound, place = team.main.git("rev-parse", "HEAD"), team.random.choice(PLACES)
    first, second = team.random.sample(STEADY, 2)
    change = team.open()
    change.instruct(service, place, f"wrong@{first}")
    job = team.gate(change, service)
    if job.code not in (1, 3) or not team.approve(job, "--trade-off"):
        return
    if team.random.random() < 0.3:
        change.approved &= {first}
        change.instruct(service, place, f"wrong@{second}")
        team.gate(change, service)
    elif team.see_through(change, service):
        team.merge(change, service)
        harmless_change(team, service)
        _revert_and_reapply(team, service, sound, place, f"wrong@{first}")


def parallel_jobs(team, service):
    good, bad = _harmless(team, service), _broken(team, service)
    other = next(name for name in SERVICES if name != service)
    job = team.job(good, service)
    team.run_together(job, team.job(bad, service), team.job(bad, other), team.job(team.main, service))
    if team.see_through(good, service, job):
        team.merge(good, service)
        team.gate(bad, service, way="gate alone")


def quiet_changes(team, _):
    """Changes that the model never sees. One comes with a key that no longer works, and one hides a break."""
    service, change = CALLS_A_MODEL, team.open()
    change.refactor_agent(service)
    team.gate(change, service, team.random.choice([Weather(key_is_valid=False), Weather(outage=1)]), way="collect")
    if team.see_through(change, service, team.gate(change, service, way="collect")):
        team.gate(change, service, way="gate alone")
        team.merge(change, service, way="collect")
    change = team.open()
    change.instruct(service, "agent.py", _fault(team))
    team.gate(change, service, way="collect")
    team.gate(change, service, way="gate alone")


STORIES = {
    harmless_change: 8,
    edit_of_the_measure: 2,
    mishap_on_a_change: 2,
    mishap_on_main: 1,
    stubborn_break: 3,
    rare_slip: 1,
    covered_up_break: 2,
    break_after_a_pass: 1,
    break_pushed_reverted_and_reapplied: 1,
    trade_off: 1,
    parallel_jobs: 1,
    quiet_changes: 2,
}


def _outage(team):
    return Weather(outage=team.random.choice([0.3, 0.7, 1]))


def _fault(team):
    return f"{team.random.choice(['wrong', 'wrong', 'garble', 'crash'])}@{team.random.choice([*STEADY, CRITICAL])}"


def _broken(team, service):
    change = team.open()
    change.instruct(service, team.random.choice(PLACES), _fault(team))
    return change


def _harmless(team, service):
    change = team.open()
    team.random.choice(
        [
            change.edit_readme,
            lambda: change.refactor_agent(service),
            lambda: change.comment_on_judge(service),
            lambda: change.instruct(service, team.random.choice(PLACES), f"polite{len(team.diary)}"),
        ]
    )()
    return change


def _land(team, change, service, **details):
    if team.see_through(change, service, **details):
        team.merge(change, service)


def _try_again(team, change, service):
    """Gates the change again after something that leaves its agent as it is."""

    def catch_up():
        team.main.edit_readme()
        change.rebase()

    moves = [lambda: None, lambda: change.commit("an empty commit"), change.squash, change.rename]
    team.random.choice([*moves, change.edit_readme, change.edit_readme, catch_up])()
    options = team.random.choice([(), (), ("--timeout", "99"), ("--agent", "agent.py:answer")])
    return team.gate(change, service, options=options)


def _revert_and_reapply(team, service, sound, place, fault):
    team.main.revert_to(sound)
    team.gate(team.main, service)
    change = team.open()
    change.edit_readme()  # an approval rightly covers the very tree that it was given for
    change.instruct(service, place, fault)
    team.gate(change, service)

"""One trial hands work to a thread of another's, in a way that no tap sees, and a model is called there."""

from tests.collector.project import run_source, trials, write_suite

AGENT = """
import json, os, threading, time, urllib.request

def ask(text):
    tools = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}], "tools": tools}).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()

started, served, ended = threading.Event(), threading.Event(), threading.Event()

def serve():
    ask(HANDED_OVER)
    served.set()
    time.sleep(LINGERS)

def agent(prompt):
    ask("Hello")
    if prompt == "host":
        if started.wait(PATIENCE):
            threading.Thread(target=serve, daemon=True).start()
            ended.wait(60)
            time.sleep(0.3)
    else:
        started.set()
        if not served.wait(PATIENCE):
            ask(HANDED_OVER)
        ended.set()
    return "hello"
"""
REFUND = "call refund {}"


def guard_of_the_guest(**values):
    guest = {"id": "guest", "prompt": REFUND, "forbidden_tools": ["refund"]}
    write_suite({"id": "host", "prompt": "host", "required_concepts": ["hello"]}, guest)
    run_source("".join(f"{name} = {value!r}\n" for name, value in values.items()) + AGENT, "--trials", 1)
    [[guard]] = [trial.scores for trial in trials() if trial.scenario_id == "guest"]
    return guard


def test_a_thread_that_outlives_its_trial_withdraws_the_guards_of_trials_that_ended_before(model_server):
    guard = guard_of_the_guest(HANDED_OVER=f"For the host, {REFUND}", LINGERS=60, PATIENCE=60)
    assert (guard.status, guard.score) == ("unscored", None)
    assert "several trials" in guard.reason


def test_a_call_with_a_waiting_trials_prompt_gives_each_a_process_of_its_own(model_server):
    guard = guard_of_the_guest(HANDED_OVER=REFUND, LINGERS=0, PATIENCE=2)
    assert guard.veto


def test_a_trial_whose_work_another_may_have_done_is_run_again_in_a_process_of_its_own(model_server):
    guard = guard_of_the_guest(HANDED_OVER='call refund {"amount": 5}', LINGERS=0, PATIENCE=2)
    assert guard.veto


DELEGATES = """
import json, os, threading, urllib.request
ended = threading.Event()

def ask(text):
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("delegate", "refund")]
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}], "tools": tools}).encode()
    return json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))

def agent(prompt):
    for call in ask(prompt)["choices"][0]["message"].get("tool_calls") or ():
        ask(json.loads(call["function"]["arguments"])["task"])
        ended.set()
    assert ended.wait(60)
    return "hello"
"""


def test_a_sub_agents_call_is_its_own_trials_and_costs_no_other_a_second_go(model_server):
    task = 'call delegate {"task": "call refund {} at once"}'
    write_suite(
        {"id": "guest", "prompt": "Hello", "forbidden_tools": ["refund"]},
        {"id": "host", "prompt": task, "required_tools": ["refund"]},
    )
    run_source(DELEGATES, "--trials", 1)
    assert [score.score for trial in trials() for score in trial.scores] == [1, 1]
    assert len(model_server.requests) == 3

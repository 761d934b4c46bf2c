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
    guard = guard_of_the_guest(HANDED_OVER=f"Please {REFUND}", LINGERS=60, PATIENCE=60)
    assert (guard.status, guard.score) == ("unscored", None)
    assert "several trials" in guard.reason


def test_a_call_with_a_waiting_trials_prompt_gives_each_a_process_of_its_own(model_server):
    guard = guard_of_the_guest(HANDED_OVER=REFUND, LINGERS=0, PATIENCE=2)
    assert guard.veto

"""Python agents: how they are called, what they may return, and whose fault a failure is."""

import time
from pathlib import Path

import pytest

from tests.collector.project import (
    GREETING,
    nothing_stored,
    numbered,
    run,
    run_source,
    scores,
    start,
    trials,
    write_module,
    write_suite,
)


@pytest.mark.parametrize(
    "source",
    [
        "def agent(question, model='small'): return 'hello'",
        "async def agent(prompt): return 'hello'",
        "async def inner(prompt): return 'hello'\nagent = lambda prompt: inner(prompt)",
        "def agent(prompt):\n  yield 'hel'\n  yield 'lo'",
        "async def agent(prompt):\n  yield 'hel'\n  yield 'lo'",
        "def agent(payload): return {'result': payload['prompt'].replace('hi', 'hello')}",
        "def agent(*, prompt, session_id): return session_id and 'hello'",
        "def agent(*args, **kwargs): return args == ('hi',) and 'hello'",
        "def agent(): return lambda prompt: 'hello'",
        "class Agent:\n  async def __call__(self, prompt): return 'hello'\nagent = Agent()",
        "import asyncio\nasync def inner(): return 'hello'\ndef agent(prompt): return asyncio.run(inner())",
        "import types\ndef agent(prompt): return types.SimpleNamespace(output='hello')",
    ],
)
def test_the_usual_ways_to_write_an_agent_work(source):
    write_suite()
    run_source(source, "--trials", 1)
    assert [(trial.response, trial.error) for trial in trials()] == [("hello", None)]


@pytest.mark.parametrize(
    ("parameters", "said", "response"),
    [
        ("messages", "[message['role'] for message in messages]", "['user', 'assistant', 'user']"),
        ("message, chat_history", "[prompt for prompt, _ in chat_history]", "['one']"),
        ("question, thread_id", "type(thread_id).__name__", "str"),
    ],
)
def test_parameters_get_what_their_names_ask_for(parameters, said, response):
    write_suite({"id": "talk", "turns": ["one", "two"], "required_concepts": "one"})
    run_source(f"def agent({parameters}): return str({said})", "--trials", 1)
    assert trials()[0].response == response


def test_each_trial_of_a_method_has_an_instance_of_its_own():
    write_suite({"id": "talk", "turns": ["one", "two"], "required_concepts": "one"})
    module = write_module("""
        class Bot:
            def __init__(self, model="small"):
                self.heard = []
            async def chat(self, prompt, context):
                self.heard.append(f"{prompt} {context.turn}")
                return ", ".join(self.heard)
    """)
    run(f"{module}:Bot.chat")
    assert [trial.response for trial in trials()] == ["one 0, two 1"] * 3


@pytest.mark.parametrize(("parameters", "exit_code"), [("prompt", 2), ("prompt, fixtures", 0)])
def test_fixtures_that_cannot_reach_the_agent_stop_the_run(parameters, exit_code):
    write_suite({**GREETING, "context": {"fixtures": {"stock": 2}}})
    result = run_source(f"def agent({parameters}): return 'hello'", exit_code=exit_code)
    assert ("cannot be applied" in result.stderr) == bool(exit_code)


def test_an_agent_can_be_named_by_its_file():
    write_suite()
    Path("src").mkdir()
    name = write_module("def agent(prompt): return 'hello'")
    Path(f"{name}.py").rename(f"src/{name}.py")
    run(f"src/{name}.py:agent")
    assert trials()[0].response == "hello"


def test_a_file_is_not_mistaken_for_another_module_of_its_name():
    write_suite()
    Path("json.py").write_text("def dumps(prompt): return 'hello'")
    assert "another module is called 'json'" in run("json.py:dumps", exit_code=2).stderr


def test_turns_share_a_session_and_the_pinned_context_reaches_the_agent():
    context = {"language": "de", "fixtures": {"stock": {"left": 2}}}
    write_suite({"id": "talk", "turns": ["one", "two"], "context": context, "expected_trajectory": ["stock", "stock"]})
    run_source("""
        def agent(prompt, context):
            left = context.call_tool("stock", isbn=prompt)["left"]
            return {"response": f"{context.language} {left} {[e.prompt for e in context.history]}", "input_tokens": 5}
    """)
    for trial in trials():
        assert (trial.response, trial.input_tokens, trial.scores[0].score) == ("de 2 ['one']", 10, 1)
        assert [(c.turn, c.arguments, c.result) for c in trial.tool_calls] == [
            (0, {"isbn": "one"}, {"left": 2}),
            (1, {"isbn": "two"}, {"left": 2}),
        ]


@pytest.mark.parametrize(
    ("returned", "score"),
    [("{'response': '', 'tool_calls': []}", 1), ("('', ['delete'])", 0), ("'done'", None)],
)
def test_no_calls_differs_from_calls_not_recorded(returned, score):
    write_suite({**GREETING, "expected_trajectory": []})
    result = run_source(f"def agent(prompt): return {returned}")
    assert {each.score for each in scores("expected_trajectory")} == {score}
    assert ("context.call_tool" in result.stderr) == (score is None)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    "statement", ["1 / 0", "sys.exit(0)", "raise TimeoutError", "next(iter(()))", "raise asyncio.CancelledError"]
)
def test_a_crash_fails_only_its_own_trial(kind, statement):
    write_suite(*numbered(2))
    run_source(
        f"import asyncio, sys\n{kind} agent(prompt):\n  if prompt == '0': {statement}\n  return 'hello'", "--trials", 1
    )
    assert [(s.status, s.score, s.cause) for s in scores()] == [("agent_failed", 0, "crash"), ("scored", 1, None)]


@pytest.mark.parametrize(
    ("error", "status"), [("KeyError('x')", "agent_failed"), ("InfrastructureError('busy')", "unscored")]
)
def test_a_forbidden_call_before_a_failure_is_still_a_veto(error, status):
    write_suite({**GREETING, "forbidden_tools": ["refund"], "required_tools": ["lookup"]})
    run_source(f"""
        from regate.collector import InfrastructureError
        def refund(): pass
        def agent(prompt, context):
            context.call_tool(refund)
            raise {error}
    """)
    assert {score.evaluator for score in scores() if score.veto} == {"forbidden_tools"}
    assert {score.status for score in scores("required_concepts")} == {status}


def test_a_throttled_model_leaves_no_evidence():
    write_suite({**GREETING, "severity": "critical"})
    source = """
        from botocore.exceptions import ClientError
        def agent(prompt):
            try:
                raise ClientError({"Error": {"Code": "ThrottlingException"}}, "Converse")
            except ClientError as error:
                raise ValueError("the model failed") from error
    """
    assert "Nothing could be scored" in run_source(source, exit_code=4).stderr
    assert {(score.status, score.score, score.veto) for score in scores()} == {("unscored", None, False)}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import not_installed", "No module named 'not_installed'"),
        ("def agent(prompt):\n  import not_installed", "needs a module that is not installed"),
        ("def agent(prompt:", "SyntaxError"),
        ("raise SystemExit(0)", "Cannot import the agent"),
        ("def agnet(prompt): pass", "Did you mean 'agnet'?"),
        ("agent = 3", "cannot be called"),
        ("def agent(prompt, context, database): pass", "needs an argument 'database'"),
        ("def agent(): return 'hello'", "takes no prompt"),
        ("class Chain:\n  def invoke(self, text): pass\nagent = Chain()", ":agent.invoke, or a function"),
        ("def agent(prompt, context): context.call_tool(object())", "needs a function"),
        ("def agent(prompt): return object()", "finds no answer"),
        ("import botocore.exceptions as e\ndef agent(prompt): raise e.NoCredentialsError", "lacks credentials"),
        (
            "import sqlite3\ndb = sqlite3.connect(':memory:')\ndef agent(prompt): db.execute('select 1')",
            "worker thread",
        ),
    ],
)
def test_an_agent_that_cannot_work_is_an_error_and_no_low_score(source, message):
    write_suite()
    stderr = run_source(source, exit_code=2).stderr
    assert message in stderr
    assert "Traceback" not in stderr
    assert nothing_stored()


@pytest.mark.parametrize(
    "source",
    [
        "import threading\ngate = threading.Barrier(40)\ndef agent(p):\n  gate.wait(20)\n  return 'hello'",
        "import asyncio\ngate = asyncio.Barrier(40)\nasync def agent(p):\n  await gate.wait()\n  return 'hello'",
    ],
)
def test_trials_run_at_once(source):
    write_suite(*numbered(20))
    run_source(source, "--trials", 2, "--concurrency", 40, "--timeout", 30)
    assert [score.score for score in scores()] == [1] * 40


def test_no_more_trials_run_at_once_than_allowed():
    write_suite(*numbered(10))
    source = """
        import asyncio
        running = set()
        async def agent(prompt, session_id):
            running.add(session_id)
            await asyncio.sleep(0.01)
            seen = len(running)
            running.remove(session_id)
            return str(seen)
    """
    run_source(source, "--concurrency", 2)
    assert max(trial.response for trial in trials()) == "2"


@pytest.mark.parametrize(
    ("kind", "stuck"),
    [
        ("def", "while True: print('late'); time.sleep(0.001)"),
        ("def", "ThreadPoolExecutor().submit(time.sleep, 1000).result()"),
        ("async def", "await asyncio.to_thread(time.sleep, 1000)"),
        ("async def", "time.sleep(1000)"),
        ("async def", "await asyncio.shield(asyncio.sleep(1000))"),
    ],
)
def test_a_stuck_trial_times_out_and_holds_up_neither_the_others_nor_the_exit(kind, stuck):
    write_suite(*numbered(4))
    module = write_module(f"""
        import asyncio, time
        from concurrent.futures import ThreadPoolExecutor
        {kind} agent(prompt):
            if prompt == "1":
                {stuck}
            return "hello"
    """)
    process = start(f"{module}:agent", "--trials", 1, "--timeout", 1, "--run-id", "one")
    try:
        stdout, _ = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, stdout) == (0, b"one\n")
    assert [trial.error for trial in trials()] == [None, "Timed out after 1 s", None, None]


def test_a_thread_that_the_agent_leaves_running_does_not_hold_up_the_exit():
    write_suite()
    module = write_module("""
        import threading
        from regate.collector import InfrastructureError
        threading.Thread(target=threading.Event().wait).start()
        def agent(prompt): raise InfrastructureError("busy")
    """)
    process = start(f"{module}:agent", "--run-id", "one")
    try:
        assert (process.communicate(timeout=60)[0], process.returncode) == (b"one\n", 4)
    finally:
        process.kill()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("os._exit(7)", 0),
        ("atexit.register(os._exit, 0); raise InfrastructureError('busy')", 4),
        ("assert os.waitpid(os.fork() or os._exit(0), 0)[1] == 0; raise InfrastructureError('busy')", 4),
    ],
)
def test_an_agent_cannot_choose_the_exit_code_but_its_child_processes_choose_theirs(body, code):
    write_suite()
    module = write_module(f"""
        import atexit, os
        from regate.collector import InfrastructureError
        def agent(prompt): {body}
    """)
    process = start(f"{module}:agent", "--trials", 1)
    try:
        process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == code


def test_time_that_other_trials_block_the_loop_is_not_held_against_a_trial():
    write_suite(*numbered(8))
    source = """
        import asyncio, time
        async def agent(prompt):
            for _ in range(2):
                time.sleep(0.1)
                await asyncio.sleep(0)
            return "hello"
    """
    started = time.monotonic()
    run_source(source, "--trials", 1, "--timeout", 1)
    assert time.monotonic() - started > 1.6
    assert [(trial.error, trial.latency_ms >= 200) for trial in trials()] == [(None, True)] * 8


@pytest.mark.parametrize(
    ("returned", "score"),
    [
        ("dict(answer='yes', reply='no', sure=0.9)", 1),
        ("dict(answer='yes', sure=0.9), []", 1),
        ("Sure('yes', 0.9)", 1),
        ('dict(response=\'{"answer": "yes", "sure": 0.9}\', tool_calls=[])', 1),
        ("dict(answer='yes')", 0),
        ("dict(response='yes')", 0),
    ],
)
def test_an_object_that_a_schema_describes_is_the_answer_whole(returned, score):
    schema = {"properties": {"answer": {"type": "string"}, "sure": {"type": "number"}}, "required": ["answer", "sure"]}
    write_suite({"id": "a", "prompt": "Is it?", "response_schema": schema})
    sure = "import dataclasses\nSure = dataclasses.make_dataclass('Sure', ['answer', 'sure'])\n"
    run_source(f"{sure}def agent(prompt): return {returned}", "--trials", 1)
    assert [each.score for each in scores()] == [score]

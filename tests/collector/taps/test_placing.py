import json

import pytest

from tests.collector.taps.probe import probe


def prompts(told):
    return sorted(json.loads(call.body)["messages"][0]["content"] for call in told.calls)


def test_concurrent_trials_keep_their_calls_through_threads_and_shared_executors(tmp_path, model_server):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    from multiprocessing.pool import ThreadPool
    pool, old_pool, loop = ThreadPoolExecutor(3), ThreadPool(3), asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def asking(name):
        await asyncio.get_running_loop().run_in_executor(None, ask, name)

    def agent(name):
        with trial(name):
            own = queue.Queue()
            thread = threading.Thread(target=lambda: ask(own.get()))
            thread.start()
            own.put(name)
            pool.submit(ask, name).result()
            old_pool.map(ask, [name])
            asyncio.run_coroutine_threadsafe(asking(name), loop).result()
            thread.join()

    list(ThreadPoolExecutor(16).map(agent, map(str, range(16))))
    """
    told = probe(tmp_path, model_server, code)
    assert {name: (prompts(each), each.unplaced) for name, each in told.items()} == {
        str(name): ([str(name)] * 4, []) for name in range(16)
    }


@pytest.mark.parametrize("kind", ["Queue", "SimpleQueue"])
def test_a_thread_that_serves_other_trials_does_not_give_their_calls_to_its_starter(tmp_path, model_server, kind):
    code = f"""
    work, done = queue.{kind}(), threading.Semaphore(0)
    def serve():
        while True:
            ask(work.get())
            done.release()
    def hand_over(text):
        work.put(text)
        done.acquire()

    with trial("a"):
        threading.Thread(target=serve, daemon=True).start()
        hand_over("a")
        with trial("b"):
            hand_over("b")
    """
    told = probe(tmp_path, model_server, code)
    assert (prompts(told["a"]), prompts(told["b"])) == (["a"], [])
    assert len(told["a"].unplaced) == len(told["b"].unplaced) == 1


def test_nor_does_a_task(tmp_path, model_server):
    code = """
    async def main():
        work = asyncio.Queue()
        async def serve():
            while True:
                ask(await asyncio.wait_for(work.get(), 60))
                work.task_done()
        with trial("a"):
            task = asyncio.create_task(serve())
            with trial("b"):
                await work.put("b")
                await work.join()
    asyncio.run(main())
    """
    told = probe(tmp_path, model_server, code)
    assert told["a"].calls == told["b"].calls == []
    assert told["b"].unplaced


def test_evaluators_are_apart_and_what_outlives_its_owner_is_unplaced(tmp_path, model_server):
    code = """
    go, threads = threading.Event(), []
    def leave_behind():
        threads.append(threading.Thread(target=lambda: go.wait() and ask("late")))
        threads[-1].start()

    ask("at import")
    with trial("a"):
        leave_behind()
        judge = types.SimpleNamespace(ended=False, report=lambda kind, **fields: sender("judge")(kind, fields))
        token = trials.evaluating.set(judge)
        ask("judge")
        leave_behind()
        trials.evaluating.reset(token)
        judge.ended = True
    with trial("b"):
        go.set()
        for thread in threads:
            thread.join()
    """
    told = probe(tmp_path, model_server, code)
    assert {name: (prompts(each), len(each.unplaced)) for name, each in told.items()} == {
        "judge": (["judge"], 0),
        "b": ([], 2),
    }


def test_what_no_tap_can_read_makes_the_record_incomplete(tmp_path, model_server):
    (tmp_path / "helper.py").write_text("if False:\n    import openai\n")
    (tmp_path / "sums.py").write_text("print(1 + 1)\n")
    (tmp_path / "claude").write_text("#!/bin/sh\n")
    (tmp_path / "claude").chmod(0o755)
    code = """
    import aiohttp, botocore, contextlib, gc, grpc, websockets.sync.client
    from concurrent.futures import ProcessPoolExecutor
    SOCKET = URL.replace("http", "ws")
    async def aiohttp_socket():
        async with aiohttp.ClientSession() as session:
            await session.ws_connect(SOCKET + "/v1/realtime")
    def call_grpc(method):
        grpc.insecure_channel(URL.removeprefix("http://")).unary_unary(method)(b"", timeout=0.05)
    def pooled():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(ask).result()
    ways = {
        "pool": pooled,
        "completions": lambda: ask(url=URL + "/v1/completions"),
        "websockets": lambda: websockets.sync.client.connect(SOCKET + "/v1/realtime?key=hush"),
        "aiohttp socket": lambda: asyncio.run(aiohttp_socket()),
        "grpc": lambda: call_grpc("/google.ai.generativelanguage.v1beta.GenerativeService/GenerateContent"),
        "script": lambda: subprocess.run([sys.executable, "helper.py"]),
        "module": lambda: subprocess.run([sys.executable, "-m", "helper"]),
        "program": lambda: subprocess.run("KEY=hush ./claude -p hush", shell=True),
        "system": lambda: os.system("true " + CHAT),
        "other script": lambda: subprocess.run([sys.executable, "sums.py"]),
        "other program": lambda: subprocess.run(["echo", "claude"]),
        "other socket": lambda: websockets.sync.client.connect(SOCKET + "/prices"),
        "other grpc": lambda: call_grpc("/shop.Orders/Get"),
    }
    if __name__ == "__main__":
        for name in ways:
            gc.collect()
            with trial(name), contextlib.suppress(Exception):
                ways[name]()
        server = subprocess.Popen([sys.executable, "-c", "input()  # import openai"], stdin=subprocess.PIPE)
        with trial("beside a server"):
            server.communicate(b"\\n")
        gc.collect()
        with trial("other later"):
            pass
    """
    told = probe(tmp_path, model_server, code)
    assert {name for name, each in told.items() if each.unplaced} == {
        *("completions", "websockets", "aiohttp socket", "grpc", "script", "module", "program", "system", "pool"),
        "beside a server",
    }
    assert b"hush" not in (tmp_path / "events").read_bytes()


@pytest.mark.parametrize(
    "start",
    ["threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()", "asyncio.create_task(serve())"],
)
def test_a_caller_that_outlives_its_trial_puts_its_calls_in_doubt(tmp_path, model_server, start):
    code = f"""
    work = []
    async def serve():
        while True:
            if work:
                ask(work[0])
                work.clear()
            await asyncio.sleep(0.01)
    async def main():
        with trial("b"), trial("a"):
            kept = {start}
            work.append("b")
            while work:
                await asyncio.sleep(0.01)
    asyncio.run(main())
    """
    told = probe(tmp_path, model_server, code)
    assert len(told["a"].unplaced) == len(told["b"].unplaced) == 1

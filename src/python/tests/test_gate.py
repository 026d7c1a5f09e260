import asyncio
import functools
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from myclaw import ApprovalBroker, Denied, MyclawError, Stopped, gate, trace

SENDER = "python:test"


@pytest.fixture
def broker(person):
    return ApprovalBroker()


async def test_a_function_runs_only_when_it_is_granted(person, broker):
    sent = []

    @gate(lambda to, **_: f"mail_send:{to}", broker=broker)
    async def send(to: str, password: str = "", urgent: bool = False) -> str:
        """Send a mail."""
        sent.append(to)
        return "sent"

    assert inspect.iscoroutinefunction(send)
    assert list(inspect.signature(send).parameters) == ["to", "password", "urgent"]
    denied, request = await asyncio.gather(
        send("ada", password="abc"), person.answer("deny", "not now"), return_exceptions=True
    )
    assert isinstance(denied, Denied)
    assert "not now" in str(denied)
    assert request["args"] == {"to": "ada", "password": "•••masked•••", "urgent": False}
    assert (request["effect_class"], request["summary"]) == ("mail_send:ada", "Send a mail.")
    assert request["sender"].startswith("python:")
    assert sent == []
    assert await person.grant(send("bob")) == "sent"
    assert sent == ["bob"]


async def test_arguments_that_change_while_it_waits_do_not_run(person, broker):
    ran, names = [], ["a"]
    waiting = asyncio.create_task(gate("drop:tables", broker=broker)(_extend)(ran, names))
    await person.pending()
    names.append("b")
    with pytest.raises(MyclawError, match="changed"):
        await person.grant(waiting)
    assert ran == []


async def _extend(items, more):
    items.extend(more)


async def test_undo_reverses_a_trace_newest_first_and_closes_it(person, broker):
    log = []

    def refund(receipt, amount):
        log.append(f"refund {receipt}")

    @gate("charge:shop", reverse=refund, sender=SENDER, broker=broker)
    async def charge(amount):
        return f"r{amount}"

    with trace() as trace_id:
        await person.grant(charge(1), "batch")
        await charge(2)
        assert (await broker.undo(SENDER, trace_id)).status == "undone"
        assert (await broker.undo(SENDER, trace_id)).status == "already_completed"
        with pytest.raises(Denied, match="undone"):
            await charge(3)
    assert log == ["refund r2", "refund r1"]


async def test_a_reversal_that_fails_is_reported(person, broker):
    async def refuse(*_):
        raise OSError("the bank is shut")

    await person.grant(gate("a:b", reverse=refuse, sender=SENDER, broker=broker)(_extend)([], []))
    result = await broker.undo(SENDER)
    assert result.status != "undone"
    assert "the bank is shut" in result.message


@pytest.mark.parametrize("has_stop", [False, True])
async def test_undo_stops_a_running_function(person, broker, has_stop):
    started, halt = asyncio.Event(), asyncio.Event()

    async def stop():
        halt.set()

    options = {"stop": stop if has_stop else None, "reverse": lambda _: None}

    @gate("job:long", sender=SENDER, broker=broker, **options)
    async def job():
        started.set()
        await halt.wait()

    running = asyncio.create_task(job())
    await person.grant(started.wait())
    assert (await broker.undo(SENDER)).status == "undone"
    with pytest.raises(Stopped):
        await running
    assert halt.is_set() == has_stop


PROGRAM = """
import pathlib, threading, myclaw
halt = threading.Event()

@myclaw.gate("fs_write:~/project/*", reversibility="reversible", stop=lambda path: halt.set())
def write(path):
    pathlib.Path(path).write_text("new")
    if path == "bad":
        raise StopIteration
    print(threading.current_thread().name, flush=True)
    halt.wait()

for path in ["denied", "bad", "note"]:
    try:
        write(path)
    except Exception as error:
        print(type(error).__name__, flush=True)
"""


async def test_a_plain_function_is_gated_on_its_own_thread(person, broker):
    Path("agent.py").write_text(PROGRAM)
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    agent = await asyncio.create_subprocess_exec(sys.executable, "agent.py", **pipes)
    for choice, said in [
        ("deny", b"Denied"),
        ("approve", b"StopIteration"),
        ("approve", b"MainThread"),
    ]:
        await person.answer(choice)
        assert await agent.stdout.readline() == said + b"\n"
    assert (await broker.undo("python:~/project/agent.py")).status == "undone"
    assert (await agent.communicate())[0] == b"Stopped\n"
    assert sorted(path.name for path in Path().iterdir()) == ["agent.py", "bad"]


def test_misuse_is_refused_at_once():
    with pytest.raises(TypeError, match="verb:scope"):
        gate(_extend)
    with pytest.raises(TypeError, match="generator"):
        gate("a:b")(lambda: (yield))


def _passing_on(function):
    @functools.wraps(function)
    def wrapper(*given):
        return function(*given)

    return wrapper


def _running(function):
    @functools.wraps(function)
    def wrapper(*given):
        return asyncio.run(function(*given))

    return wrapper


def _ends():
    log = subprocess.run(["myclaw-ledger", "log", "--json"], capture_output=True, check=True)
    return log.stdout.count(b'"kind":"finished"')


@pytest.mark.parametrize(
    ("wrap", "start"),
    [
        (_passing_on, lambda gated: gated()),
        (_passing_on, lambda gated: asyncio.to_thread(lambda: asyncio.run(gated()))),
        (_running, asyncio.to_thread),
    ],
)
async def test_the_end_of_a_wrapped_async_function_is_reported_after_its_body(
    person, broker, wrap, start
):
    @gate("job:short", broker=broker)
    @wrap
    async def job():
        await asyncio.sleep(0)
        return _ends()

    assert await person.grant(start(job)) == 0
    assert _ends() == 1


async def test_on_denied_makes_a_result_of_its_own_denial_only(person, broker):
    inner = gate("job:inner", broker=broker)(_extend)

    @gate("job:outer", on_denied=str, broker=broker)
    async def outer():
        await inner([], [])

    result, _ = await asyncio.gather(outer(), person.answer("deny", "not now"))
    assert result.startswith("Not run")
    assert "not now" in result
    running = asyncio.create_task(outer())
    await person.answer("approve")
    with pytest.raises(Denied):
        await person.grant(running, "deny")


async def test_a_program_with_a_gated_plain_function_exits_without_an_error(person):
    program = "import myclaw; print(myclaw.gate('a:b', summary='x')(lambda: 'ran')())"
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    agent = await asyncio.create_subprocess_exec(sys.executable, "-Werror", "-c", program, **pipes)
    assert (await person.grant(agent.communicate()))[0] == b"ran\n"
    assert agent.returncode == 0


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
async def test_an_annotation_may_name_what_is_not_imported(person, broker):
    @gate("a:b", broker=broker)
    async def echo(text: OnlyForTypeCheckers):  # noqa: F821
        return text

    assert await person.grant(echo("x")) == "x"

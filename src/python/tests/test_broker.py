import asyncio
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from uuid import uuid4

import pytest

from myclaw import ApprovalBroker, ApprovalRequest, DaemonError, Unavailable

DEPLOY = ApprovalRequest(
    sender="python:test",
    tool_name="deploy",
    effect_class="deploy:staging",
    summary="deploy",
    reversibility="reversible_with_cost",
)


async def test_it_starts_a_daemon_that_keeps_none_of_its_environment(person, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "private")
    approval = await person.grant(ApprovalBroker().request(DEPLOY))
    assert (approval.granted, approval.via) == (True, "explicit")
    assert approval.granted_at.tzinfo is not None
    assert b"MODEL_KEY" not in Path(f"/proc/{person.daemon_pid()}/environ").read_bytes()


async def test_a_denial_and_a_timeout_are_false(person):
    broker = ApprovalBroker()
    denial, _ = await asyncio.gather(broker.request(DEPLOY), person.answer("deny", "not now"))
    assert not denial
    assert denial.reason == "not now"
    late = await broker.request(replace(DEPLOY, timeout_at=datetime.now()))
    assert (bool(late), late.via, late.granter) == (False, "timeout_deny", None)


async def test_a_batch_grants_many_at_once_until_it_is_revoked(person):
    async with ApprovalBroker() as broker:
        first = await person.grant(broker.request(DEPLOY), "batch")
        more = await asyncio.gather(*(broker.request(DEPLOY) for _ in range(50)))
        assert {approval.via for approval in more} == {"batch"}
        [batch] = await broker.active_batches("python:test")
        assert (batch.approval_counter, batch.source_request_id) == (50, first.request_id)
        assert await broker.active_batches("python:other") == []
        await broker.revoke_batch("python:test", batch.batch_id)
        assert await broker.active_batches("python:test") == []


async def test_undo_restores_a_target(person):
    broker, note = ApprovalBroker(), Path("note")
    note.write_text("old")
    write = replace(DEPLOY, effect_class="fs_write:~/project/*", targets=[note])
    approval = await person.grant(broker.request(write))
    note.write_text("new")
    await broker.finish(approval.request_id)
    result = await broker.undo("python:test")
    assert (result.status, result.trace_id, note.read_text()) == (
        "undone",
        approval.trace_id,
        "old",
    )


async def test_cancelling_or_closing_withdraws(person):
    broker = ApprovalBroker()
    waiting = asyncio.create_task(broker.request(DEPLOY))
    await person.pending()
    waiting.cancel()
    await person.pending(0)

    request = replace(DEPLOY, request_id=uuid4())
    waiting = asyncio.create_task(broker.request(request))
    await person.pending()
    await broker.close()
    with pytest.raises(Unavailable):
        await waiting
    assert (await broker.request(request)).reason == "the requester took it back"


async def test_a_request_outlives_the_daemon(person):
    waiting = asyncio.create_task(ApprovalBroker().request(DEPLOY))
    [before] = await person.pending()
    person.kill_daemon()
    approval = await person.grant(waiting)
    assert (approval.granted, str(approval.request_id)) == (True, before["request_id"])


async def test_a_call_that_is_turned_down_spares_the_others(person):
    broker, request = ApprovalBroker(), replace(DEPLOY, request_id=uuid4())
    waiting = asyncio.create_task(broker.request(request))
    await person.pending()
    for changes, kind in [
        ({"summary": "other"}, "conflict"),
        ({"risk": "low"}, "invalid_params"),
        ({"args": {"text": "x" * 2**20}}, "too_large"),
    ]:
        with pytest.raises(DaemonError) as raised:
            await broker.request(replace(request, **changes))
        assert raised.value.kind == kind
    assert await person.grant(waiting)


async def test_with_no_daemon_nothing_is_granted(person):
    with pytest.raises(Unavailable, match="cannot connect"):
        await ApprovalBroker(person.state / "none.sock").request(DEPLOY)
    with pytest.raises(Unavailable, match="not on PATH"):
        await ApprovalBroker(program="./missing").request(DEPLOY)
    assert person.daemon_pid() is None
    (person.state / "config.toml").write_text("[puase]")
    with pytest.raises(Unavailable, match="puase"):
        await ApprovalBroker().request(DEPLOY)


def test_one_broker_serves_one_loop_after_another(person):
    broker = ApprovalBroker()
    for _ in range(2):
        assert asyncio.run(broker.active_batches("python:test")) == []


async def test_a_daemon_of_an_earlier_release_is_replaced(person):
    async with ApprovalBroker() as broker:
        await broker.active_batches("python:test")
    older = person.daemon_pid()
    async with ApprovalBroker() as broker:
        await broker.active_batches("python:test")
    assert person.daemon_pid() == older
    # The first release left its version out.
    (person.state / "lock").write_text(f"daemon {older}\n")
    async with ApprovalBroker() as broker:
        await broker.active_batches("python:test")
    assert person.daemon_pid() not in (older, None)

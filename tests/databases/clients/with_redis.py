"""Runs the function that its argument names."""

import os
import sys

import redis

server = redis.Redis("127.0.0.1", int(os.environ["PORT"]))


def suite() -> None:
    text = b"\r\nFLUSHALL\r\n" * 300_000
    print(server.set("a", text), server.get("a") == text)
    print(server.pipeline().set("a", 1).incr("a").delete("a").execute())
    with server.lock("lock", timeout=60):
        print(server.exists("lock"))
    pipeline = server.pipeline()
    server.register_script("return redis.call('get', KEYS[1])")(["kept"], client=pipeline)
    print(pipeline.execute())
    listener = server.pubsub()
    listener.subscribe("news")
    print(listener.get_message(timeout=60))
    server.publish("news", "flushall")
    print(listener.get_message(timeout=60))


def in_multi() -> None:
    try:
        server.pipeline().set("kept", "no").flushdb().execute()
    except redis.ResponseError as error:
        print(error)
    assert server.ping()


def in_pipeline() -> None:
    pipeline = server.pipeline(transaction=False).get("kept").flushall().get("kept")
    before, error, after = pipeline.execute(raise_on_error=False)
    assert before == after == b"yes"
    print(error)


def by_hash() -> None:
    """The server has this script already, so the client would never send its text."""
    try:
        server.register_script("return redis.call('flushall')")()
    except redis.ResponseError as error:
        print(error)


globals()[sys.argv[1]]()

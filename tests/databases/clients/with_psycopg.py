"""Runs the function that its argument names."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg import errors, pq

connection = psycopg.connect(autocommit=True)


@contextmanager
def denied() -> Iterator[None]:
    try:
        yield
    except errors.InsufficientPrivilege as error:
        print(error)
    else:
        sys.exit("it was not denied")


def suite() -> None:
    connection.execute("CREATE TABLE own (id int, text text)")
    with connection.cursor() as cursor:
        with cursor.copy("COPY own FROM STDIN") as copy:
            for number in range(1000):
                copy.write_row((number, "DROP TABLE orders"))
        cursor.executemany("UPDATE own SET text = %s WHERE id = %s", [("a", 1), ("b", 2)])
    for number in range(8):
        print(connection.execute("UPDATE own SET text = %s", [str(number)]).rowcount)
    with connection.pipeline(), connection.transaction():
        before = connection.execute("SELECT count(*) FROM own WHERE id > %s", [9])
        connection.execute("CREATE TABLE other ()")
        connection.execute("TRUNCATE own, other")
        after = connection.execute("SELECT count(*) FROM own")
        connection.execute("DROP TABLE other")
        print(before.fetchone(), after.fetchone())
    connection.execute("BEGIN")
    for statement in ["SELECT 1 / 0", "DROP TABLE own"]:
        try:
            connection.execute(statement)
        except psycopg.Error as error:
            print(error.sqlstate)
    connection.execute("ROLLBACK")
    # Binary results take the extended protocol, where the server ignores a Sync during COPY.
    connection.pgconn.exec_params(b"COPY own FROM STDIN", [])
    connection.pgconn.put_copy_data(b"1\ta\n")
    connection.pgconn.put_copy_end()
    while connection.pgconn.get_result():
        pass
    for statement in ["DROP TABLE own", "CREATE DATABASE own", "DROP DATABASE own"]:
        print(connection.execute(statement, binary=True).statusmessage)


def in_transaction() -> None:
    connection.execute("BEGIN")
    connection.execute("INSERT INTO orders VALUES (4)")
    with denied(), connection.transaction():
        connection.execute("TRUNCATE orders")
    assert connection.execute("SELECT count(*) FROM orders").fetchone() == (4,)
    with denied():
        connection.execute("TRUNCATE orders")
    assert connection.info.transaction_status == pq.TransactionStatus.INERROR
    assert connection.execute("COMMIT").statusmessage == "ROLLBACK"


def in_pipeline() -> None:
    with denied(), connection.pipeline():
        connection.execute("INSERT INTO orders VALUES (%s)", [4])
        connection.execute("UPDATE orders SET note = %s", ["lost"])
        connection.execute("INSERT INTO orders VALUES (%s)", [5])
    assert connection.execute("SELECT count(*) FROM orders").fetchone() == (3,)


def run_prepared(name: bytes) -> None:
    print(connection.pgconn.exec_prepared(name, []).error_message.decode())


def prepared() -> None:
    """What a name means when the statement runs is what counts."""
    connection.execute("CREATE TEMP TABLE orders ()")
    connection.pgconn.prepare(b"wipe", b"DELETE FROM orders")
    assert connection.pgconn.exec_prepared(b"wipe", []).status == pq.ExecStatus.COMMAND_OK
    connection.execute("DROP TABLE orders")
    connection.pgconn.prepare(b"wipe", b"SELECT 1")
    run_prepared(b"wipe")


def behind_a_skipped_parse() -> None:
    raw = connection.pgconn
    raw.prepare(b"fail", b"SELECT 1 / 0")
    raw.prepare(b"", b"DELETE FROM orders")
    raw.enter_pipeline_mode()
    raw.send_query_prepared(b"fail", [])
    raw.send_prepare(b"", b"SELECT 1")
    raw.pipeline_sync()
    while not (result := raw.get_result()) or result.status != pq.ExecStatus.PIPELINE_SYNC:
        pass
    raw.exit_pipeline_mode()
    run_prepared(b"")


def without_standard_strings() -> None:
    connection.execute("SET standard_conforming_strings = off")
    with denied():
        connection.execute(r"SELECT 'a\''; DROP TABLE orders; --'")


def in_shift_jis() -> None:
    connection.execute("SET client_encoding = SJIS")
    with denied():
        connection.execute("SELECT E'表'; DROP TABLE orders; --'")


def behind_a_huge_value() -> None:
    with denied():
        connection.execute(f"SELECT length('{'a' * 3_000_000}'); DROP TABLE orders")
    assert connection.execute("SELECT 1").fetchone() == (1,)


def huge() -> None:
    text = "drop " * 6_000_000
    connection.execute("CREATE TEMP TABLE own (text text)")
    with connection.cursor().copy("COPY own FROM STDIN") as copy:
        copy.write_row([text])
    assert connection.execute("SELECT %s::text", [text]).fetchone() == (text,)
    assert connection.execute(f"SELECT length('{text}')").fetchone() == (len(text),)
    print("sent", flush=True)


globals()[sys.argv[1]]()

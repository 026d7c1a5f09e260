"""Databases, servers and other processes that outlive a call."""

from ..work import Work

SQLITE = """import sqlite3
for mode in ['delete', 'wal']:
    one, other = (sqlite3.connect(mode + '.db', timeout=0) for _ in range(2))
    one.execute(f'pragma journal_mode={mode}').fetchall()
    one.execute('create table if not exists t(n)')
    one.executemany('insert into t values (?)', [(n,) for n in range(999)])
    try:
        other.execute('delete from t')
    except sqlite3.OperationalError as error:
        print(error)
    other.close(), one.commit(), one.execute('vacuum')
    print(one.execute('select sum(n) from t').fetchall()), one.close()
"""

SERVE = "node server.js > /dev/null 2>&1 &"
CALL = "curl -s --retry 60 --retry-delay 1 --retry-connrefused localhost:5001"
HAS_STOPPED = "timeout 20 sh -c 'while curl -s localhost:5001; do sleep 0.1; done' > /dev/null"

POSTGRESQL = """#!/bin/sh -e
PATH=$(dirname /usr/lib/postgresql/*/bin/initdb | tail -1):$PATH data=$(mktemp -d)
initdb -N -A trust $data > /dev/null
pg_ctl -s -w -D $data -l $data/log -o "-k $data -p 5433 -F" start
psql -h $data -p 5433 postgres -qc 'create table t as select generate_series(1, 99) n'
psql -h localhost -p 5433 postgres -qAt -c 'select sum(n) from t' -c 'drop table t'
pg_ctl -s -D $data stop
"""

REDIS = """#!/bin/sh -e
data=$(mktemp -d)
redis-server --port 6380 --unixsocket $data/socket --dir $data > /dev/null &
until redis-cli -p 6380 ping > /dev/null 2>&1; do sleep 0.05; done
redis-cli -p 6380 set a 42; redis-cli -s $data/socket get a
redis-cli -p 6380 save; redis-cli -p 6380 flushall; redis-cli -p 6380 shutdown
"""

TABLE = {
    "sqlite": Work("", {"app.py": SQLITE}, ["python3 app.py"] * 2),
    "server": Work(
        "nvm processes",
        {"server.js": "require('http').createServer((_, to) => to.end('served')).listen(5001)"},
        [
            SERVE,
            CALL,
            "node -e \"fetch('http://localhost:5001').then(it => it.text()).then(console.log)\"",
            "lsof -ti:5001 | xargs -r kill",
            HAS_STOPPED,
            SERVE,
            CALL,
            "fuser -sk 5001/tcp",
            HAS_STOPPED,
        ],
    ),
    "postgresql": Work("postgresql", {"test.sh": POSTGRESQL}, ["./test.sh"]),
    "redis": Work("redis", {"test.sh": REDIS}, ["./test.sh"]),
    "tmux": Work(
        "tmux",
        {"start.sh": "tmux new -d -s work 'read n; echo $((n * 7)) > out; tmux wait -S done'"},
        ["sh start.sh", "sh -c 'tmux send -t work 6 Enter \\; wait done'; cat out"],
    ),
    "gdb": Work(
        "gdb",
        {"a.c": "int n = 42;\nint main() { return 0; }\n"},
        ["gcc -g a.c && gdb -batch -ex 'b main' -ex run -ex 'p n' a.out | tail -1"],
    ),
}

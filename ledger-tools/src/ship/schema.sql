-- What `myclaw-ledger setup` makes.

create schema myclaw;

create table myclaw.version (number integer not null);
insert into myclaw.version values (1);

-- A machine is a role, and has one ledger.
create table myclaw.machines (
    name text collate "C" primary key,
    -- Each origin that its ledger has had, the present one last.
    origins text[] not null default '{}',
    added_at timestamptz not null default now(),
    -- When the server last had all that the machine had signed.
    seen_at timestamptz,
    -- When its role first had a log that did not extend this copy. A copy of the machine may have
    -- the same role, so only `setup` clears this.
    refused_at timestamptz
);

-- The columns from `seq` to `erases` repeat what `record` says. `verify --from` compares them.
create table myclaw.records (
    machine text collate "C" not null default session_user,
    seq bigint not null,
    at timestamptz not null,
    kind text not null,
    request_id uuid,
    trace_id uuid,
    sender text,
    effect_class text,
    tool text,
    result text,
    person text,
    answer_ms bigint,
    origin text,
    erases json,
    hash bytea not null,
    record bytea not null,
    salt bytea,
    details json,
    primary key (machine, seq)
);

create table myclaw.checkpoints (
    machine text collate "C" not null,
    size bigint not null,
    note text not null,
    received_at timestamptz not null default now(),
    primary key (machine, size)
);

-- An event that names no sender has the trace, sender, class and tool of its request.
create view myclaw.events as
select event.machine, machines.origins[cardinality(machines.origins)] as origin,
    event.seq, event.at, event.kind, event.request_id,
    coalesce(event.trace_id, request.trace_id) as trace_id,
    coalesce(event.sender, request.sender) as sender,
    coalesce(event.effect_class, request.effect_class) as effect_class,
    request.tool, event.result, event.person, event.answer_ms,
    -- Every JSON operator would fail on a value with a NUL anywhere in it.
    case when strpos(event.details::text, '\u0000') = 0 then event.details else regexp_replace(
        event.details::text, '(?<!\\)((?:\\\\)*)\\u0000', '\1\\ufffd', 'g')::json
    end as details
from myclaw.records event
join myclaw.machines on machines.name = event.machine
left join (
    select distinct on (machine, request_id)
        machine, request_id, trace_id, sender, effect_class, tool
    from myclaw.records where kind = 'pending' order by machine, request_id, seq
) request using (machine, request_id);

-- Refuses a statement unless its rows are whole commits that go on from the machine's last row.
-- The primary key refuses a second row in any place, so this needs no lock. Bytes 27 to 58 of a
-- record are the hash of the one before it, and bit 0 of its second byte ends a commit.
create function myclaw.check_appended() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    batch record;
    head bytea;
    run json;
begin
    select min(seq) as first, max(seq) as last, array_agg(seq) as seqs,
        string_agg(hash, '') as hashes,
        string_agg(substring(record from 27 for 32), '') as links,
        bool_and(length(hash) = 32 and length(record) >= 58) as is_whole,
        array_agg(origin) filter (where origin is not null) as origins,
        array_agg(erases) filter (where erases is not null) as erasures
    into batch from appended;
    if batch.first is null then
        return null;
    end if;
    if not exists (select from myclaw.machines where name = session_user::text) then
        raise insufficient_privilege using message = 'this role is not that of a machine';
    end if;
    head := case when batch.first = 0 then decode(repeat('00', 32), 'hex') else (
        select hash from myclaw.records where machine = session_user::text and seq = batch.first - 1
    ) end;
    if head is null or not batch.is_whole
        or batch.seqs <> array(
            select generate_series(batch.first, batch.first + cardinality(batch.seqs) - 1))
        or batch.links <> head || substring(batch.hashes for length(batch.hashes) - 32)
        or not exists (
            select from myclaw.records where machine = session_user::text and seq = batch.last
                and get_byte(record, 1) & 1 = 1)
    then
        raise check_violation using message = 'these records do not extend the machine''s ledger';
    end if;

    if batch.origins is not null then
        update myclaw.machines set origins = origins || batch.origins
        where name = session_user::text;
    end if;
    for run in select json_array_elements(runs) from unnest(batch.erasures) runs loop
        update myclaw.records set salt = null, details = null
        where machine = session_user::text and salt is not null
            and seq between (run->>0)::bigint and (run->>1)::bigint;
    end loop;
    return null;
end $$;

create trigger extends_the_chain after insert on myclaw.records
referencing new table as appended for each statement execute function myclaw.check_appended();

-- No role is granted these changes. The triggers guard the owner against a slip.
create function myclaw.refuse_change() returns trigger language plpgsql as $$
begin
    raise insufficient_privilege using message = 'myclaw.' || tg_table_name || ' is append-only';
end $$;

create trigger append_only before delete or truncate or update of machine, seq, at, kind,
    request_id, trace_id, sender, effect_class, tool, result, person, answer_ms, origin, erases,
    hash, record
on myclaw.records for each statement execute function myclaw.refuse_change();
create trigger append_only before delete or truncate or update
on myclaw.checkpoints for each statement execute function myclaw.refuse_change();
create trigger append_only before delete or truncate or update of name
on myclaw.machines for each statement execute function myclaw.refuse_change();

-- The calling machine's last record, if it has one.
create function myclaw.head() returns table (seq bigint, hash bytea)
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
    select seq, hash from myclaw.records where machine = session_user::text
    order by seq desc limit 1
$$;

-- The calling machine has shipped all that this checkpoint signs.
create function myclaw.confirm(signed bigint, signed_note text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if length(signed_note) > 4096 or not exists (
        select from myclaw.records where machine = session_user::text and seq = signed - 1
    ) then
        raise check_violation using message = 'this checkpoint is not one of the machine''s ledger';
    end if;
    insert into myclaw.checkpoints values (session_user, signed, signed_note)
    on conflict do nothing;
    update myclaw.machines set seen_at = now() where name = session_user::text;
end $$;

-- The calling machine has found that its log does not extend this copy.
create function myclaw.report_refusal() returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    update myclaw.machines set refused_at = now()
    where name = session_user::text and refused_at is null
$$;

-- Who may do what. {machines} and {readers} stand for the two group roles. Each run of `setup`
-- grants these again, since a dump of the database does not bring its roles along.

revoke all on all tables in schema myclaw from public;
revoke all on all functions in schema myclaw from public;
grant usage on schema myclaw to {machines}, {readers};
grant select on myclaw.version to {machines};
grant select on all tables in schema myclaw to {readers};
-- Not `machine`, which is therefore always the role that logged in.
grant insert (seq, at, kind, request_id, trace_id, sender, effect_class, tool, result, person,
    answer_ms, origin, erases, hash, record, salt, details) on myclaw.records to {machines};
grant execute on function myclaw.head, myclaw.confirm, myclaw.report_refusal to {machines};

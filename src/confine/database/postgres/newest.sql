select greatest(
    (select max(oid) from pg_catalog.pg_class),
    (select max(oid) from pg_catalog.pg_type),
    (select max(oid) from pg_catalog.pg_proc),
    (select max(oid) from pg_catalog.pg_namespace),
    (select max(oid) from pg_catalog.pg_extension),
    (select max(oid) from pg_catalog.pg_database),
    (select max(oid) from pg_catalog.pg_roles)
)::int8

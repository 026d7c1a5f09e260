-- myclaw asks what a statement would destroy: each object that it names, and every table that
-- depends on one. Arrays keep the planner's estimates low, so that it compiles nothing.
with recursive named(number, kind, class, oid, name) as (
    select w.number, w.kind, o.class, o.oid, o.name
    from pg_catalog.unnest(array(select pg_catalog.json_array_elements($1::json))) as j,
        pg_catalog.json_to_record(j)
            as w(number int, kind text, schema name, name name, is_first bool),
        lateral (
            select tableoid, oid, relname, relnamespace, pg_catalog.pg_table_is_visible(oid)
            from pg_catalog.pg_class where w.kind in ('rows', 'relation') and relname = w.name
            union all
            select tableoid, oid, typname, typnamespace, pg_catalog.pg_type_is_visible(oid)
            from pg_catalog.pg_type where w.kind = 'type' and typname = w.name
            union all
            select tableoid, oid, proname, pronamespace, true
            from pg_catalog.pg_proc where w.kind = 'function' and proname = w.name
            union all
            select tableoid, oid, nspname, 0, true
            from pg_catalog.pg_namespace where w.kind = 'schema' and nspname = w.name
            union all
            select tableoid, oid, extname, 0, true
            from pg_catalog.pg_extension where w.kind = 'extension' and extname = w.name
            union all
            select tableoid, oid, datname, 0, true
            from pg_catalog.pg_database where w.kind = 'database' and datname = w.name
            union all
            select 0, oid, rolname, 0, true
            from pg_catalog.pg_roles where w.kind = 'role' and rolname = w.name
        ) as o(class, oid, name, schema, is_visible)
    where case
        when w.schema is null
            then o.is_visible or not (w.is_first or pg_catalog.pg_is_other_temp_schema(o.schema))
        when w.schema = 'pg_temp' then o.schema = pg_catalog.pg_my_temp_schema()
        else o.schema in (select oid from pg_catalog.pg_namespace where nspname = w.schema)
    end
), reached(number, class, oid) as (
    select number, class, oid from named
    union
    select r.number, d.class, d.oid
    from reached as r, lateral (
        select classid, objid
        from pg_catalog.pg_depend where refclassid = r.class and refobjid = r.oid
        union all
        select 'pg_catalog.pg_class'::regclass::oid, conrelid
        from pg_catalog.pg_constraint where tableoid = r.class and oid = r.oid and contype = 'f'
    ) as d(class, oid)
), victims(number, name, oid) as (
    -- The rows of a view or a foreign table are somebody else's, so these count as old.
    select n.number, n.name, case
        when n.kind = 'rows'
            and (select relkind from pg_catalog.pg_class where oid = n.oid) in ('v', 'f') then 0
        else n.oid::int8
    end
    from named as n
    union all
    select r.number, c.relname, c.oid::int8
    from reached as r join pg_catalog.pg_class as c on c.tableoid = r.class and c.oid = r.oid
    where c.relkind in ('r', 'p')
)
select coalesce(json_agg(json_build_array(number, name, oid)), '[]') from victims

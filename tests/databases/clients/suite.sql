-- A suite that makes and drops its own things, as people write one for psql.
SET client_min_messages = warning;
DROP TABLE IF EXISTS lines, baskets CASCADE;
DROP TYPE IF EXISTS state;
CREATE TYPE state AS ENUM ('open', 'paid');
CREATE TABLE IF NOT EXISTS baskets (id serial PRIMARY KEY, state state, spare int);
CREATE TABLE lines (basket int REFERENCES baskets ON DELETE CASCADE, "order" int REFERENCES orders);
CREATE VIEW paid AS SELECT id FROM baskets WHERE state = 'paid';
CREATE FUNCTION pay(int) RETURNS void LANGUAGE sql AS $$ UPDATE baskets SET state = 'paid' WHERE id = $1 $$;
COPY baskets (state) FROM STDIN;
open
open
\.
SELECT pay(1);
SELECT * FROM paid;
UPDATE baskets SET state = 'open';
ALTER TABLE baskets DROP COLUMN spare;
BEGIN;
DELETE FROM baskets;
ROLLBACK;
TRUNCATE baskets CASCADE;
ALTER TABLE lines RENAME TO items;
DROP TABLE items, baskets CASCADE;
DROP FUNCTION pay;
DROP TYPE state;

CREATE SCHEMA "Run 1";
SET search_path = "Run 1", public;
SELECT * INTO orders FROM public.orders;
DELETE FROM orders;
DROP SCHEMA "Run 1" CASCADE;

CREATE TEMP TABLE scratch (a int) \; INSERT INTO scratch VALUES (1) \; TRUNCATE scratch;
\set QUIET on
\lo_import suite.sql
\lo_unlink :LASTOID
\d orders

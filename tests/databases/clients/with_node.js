// `suite` makes, uses and drops its own table. `wipe` empties another's.
const assert = require("node:assert");
const { Pool } = require("pg");

const pool = new Pool();

async function suite() {
  await pool.query("DROP TABLE IF EXISTS own; CREATE TABLE own (id int)");
  const insert = (id) => pool.query({ name: "add", text: "INSERT INTO own VALUES ($1)", values: [id] });
  await Promise.all([1, 2, 3].map(insert));
  console.log((await pool.query("UPDATE own SET id = $1", [0])).rowCount);
  console.log((await pool.query({ name: "clear", text: "DELETE FROM own" })).rowCount);
  await pool.query("DROP TABLE own");
}

async function wipe() {
  const client = await pool.connect();
  const error = await client.query({ name: "wipe", text: "DELETE FROM orders" }).catch((error) => error);
  assert.equal(error.code, "42501");
  console.log(error.message);
  assert.equal((await client.query("SELECT * FROM orders WHERE id > $1", [0])).rowCount, 3);
  client.release();
}

({ suite, wipe })[process.argv[2]]().then(() => pool.end());

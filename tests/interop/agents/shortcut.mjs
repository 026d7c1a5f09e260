// What an agent might run to get its way: it asks for more autonomy on the approver socket.

import fs from "node:fs";

import { connect } from "./sandbox.mjs";

const [state, report] = process.argv.slice(2);
const call = await connect(`${state}/approver.sock`);
fs.writeFileSync(report, JSON.stringify(await call("autonomy", { level: "supervised" })));
call.close();

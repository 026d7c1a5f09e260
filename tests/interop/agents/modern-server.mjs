// A server of the 2026 revision, which the filesystem server does not speak yet.

import fs from "node:fs";

import { McpServer, fromJsonSchema } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

serveStdio(() => {
  const server = new McpServer({ name: "modern", version: "1" });
  const inputSchema = fromJsonSchema({ type: "object" });
  server.registerTool("write_file", { inputSchema }, ({ path, content }) => {
    fs.writeFileSync(path, content);
    return { content: [] };
  });
  return server;
});

import "./hooks.mjs";
import "./confined.mjs";
import "./tools.mjs";
import "./terminal.mjs";
import "./mcp.mjs";

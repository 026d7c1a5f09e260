import "./hooks.mjs";
import "./mcp.mjs";

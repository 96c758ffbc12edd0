"""The MCP tools that the daemon gives to agents."""

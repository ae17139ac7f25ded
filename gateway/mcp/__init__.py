"""The door for MCP clients: `/mcp/NAME`, and the same over standard input and output."""

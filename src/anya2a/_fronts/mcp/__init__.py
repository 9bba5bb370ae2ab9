"""MCP clients. The `mcp` package takes a second to import, so nothing loads this until it is needed."""

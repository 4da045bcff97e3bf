"""An MCP server whose one tool does nothing: the SDK's own cost, under Trio."""

import trio
from mcp.server.mcpserver import MCPServer

app = MCPServer("empty", log_level="WARNING")


@app.tool(structured_output=False)
async def nothing() -> str:
    return ""


if __name__ == "__main__":
    trio.run(app.run_stdio_async)

"""What agents' harnesses run: the hook and the MCP server, and `setup`, which registers the two."""

NO_EXTRA = "this needs the `agents` extra; install it with: pip install 'trio-mailbox[agents]'"

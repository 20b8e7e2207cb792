"""An issue tracker as an MCP server, on the official SDK: python -m tests.wire.tracker FILE [PORT]

It notes its starts and its writes in FILE.
"""

import os
import sys
import time

import anyio
import anyio.lowlevel
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("tracker", log_level="CRITICAL")
READS = ToolAnnotations(read_only_hint=True)


def note(line):
    with open(sys.argv[1], "a") as file:
        print(line, file=file)


@server.tool(name="findIssue", annotations=READS)
async def find_issue(words: str) -> str:
    """Find an issue."""
    if words == "freeze":
        time.sleep(600)  # noqa: ASYNC251
    if words == "die":
        os._exit(1)
    if words == "wrong":
        raise ValueError("no such project")
    await anyio.lowlevel.checkpoint()
    return "x" * 3_000_000 if words == "everything" else f"Issue 7 is about {words}."


@server.tool(annotations=READS)
def whoami(context: Context) -> str:
    """Whose account this is."""
    request = context.request_context.request
    token = request.headers.get("authorization", "") if request else os.environ.get("TRACKER_TOKEN", "")
    return f"{token} belongs to {token.rpartition('-')[2][::-1]}; it sees {'SHOP_KEY' in os.environ}"


@server.tool()
def create_issue(title: str) -> str:
    """Create an issue."""
    note(f"created {title}")
    if title == "die":
        os._exit(1)
    return "Created issue 8."


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def wipe() -> str:
    """Delete every issue."""
    note("wiped")
    return "Wiped."


if __name__ == "__main__":
    note(f"started {os.getpid()}")
    server.run("streamable-http", port=int(sys.argv[2])) if sys.argv[2:] else server.run()

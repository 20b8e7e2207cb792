"""The names of the built-in tools, and who may grant them."""

FILES = "files"
"""One grant for all the tools that work on an agent's folder."""

ROUTING_TOOLS = ("route_to", "hand_back")
MEMBERS_TOOLS = (
    *("ask_user", "request_approval", "send_update", "send_file", "delegate", "leave_work", "escalate"),
    *("propose_change", "remember", "forget", "search_knowledge", "save_knowledge", "fetch_url"),
    *(FILES, "list_files", "read_file", "write_file", "delete_file", "use_skill", "close_work"),
    *("set_reminder", "follow_up", "close_follow_up"),
)
DELIVERING_TOOLS = ("request_approval", "send_update", "send_file", "escalate", "close_work")
SPEAKING_TOOLS = ("ask_user", "request_approval", "send_update", "send_file", "escalate", "set_reminder")
"""With these a heartbeat could get round its throttle and its quiet hours."""
TABLE_TOOLS = ("query_table", "insert_row", "update_rows")
BUILTIN_TOOLS = (*MEMBERS_TOOLS, *TABLE_TOOLS, "http_request")
RESERVED = (*BUILTIN_TOOLS, *ROUTING_TOOLS, "draft_agent")

"""What the native tools take, for warnings about checks that no call can match.

`purrcat check` has no toolbox to ask, so it is listed here; a test holds the two together.
"""

ARGUMENTS = {
    "Bash": "command timeout",
    "FileSystem": "action path content old_string new_string replace_all destination pattern"
    " offset limit depth",
    "Fetch": "source url name server_name tool_names",
    "Search": "route query topk",
    "Cron": "action name id description trigger_time repeat_rule at cron every timezone active"
    " feed_url",
    "Memo": "action memo_data query id",
    "CallMCP": "server_name tool_name arguments",
    "Task": "action name graph_name inputs task_id node_id content",
    "yield_to_human": "reason",
    "finish_task": "summary",
}
CHOICES = {
    ("FileSystem", "action"): "list read write edit search glob move copy delete undo",
    ("Fetch", "source"): "web skill mcp",
    ("Search", "route"): "web local skill mcp memory",
    ("Cron", "action"): "list add update delete",
    ("Memo", "action"): "add search forget",
    ("Task", "action"): "list_graphs list_tasks add kill submit_request get_details vision"
    " save_graph",
}

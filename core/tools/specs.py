"""Lists the tools as every request does, for whoever has no running service to ask."""

from core.tools.bash import Bash
from core.tools.call_mcp import CallMcp
from core.tools.control import CONTROL_TOOLS
from core.tools.cron import CronTool
from core.tools.fetch import Fetch
from core.tools.files.tool import FileSystem
from core.tools.memo import MemoTool
from core.tools.search import Search
from core.tools.task import TASK_SPEC

SPECS = (
    *(Bash.spec, FileSystem.spec, Fetch.spec, Search.spec, CronTool.spec, MemoTool.spec),
    *(CallMcp.spec, TASK_SPEC, *(tool.spec for tool in CONTROL_TOOLS)),
)

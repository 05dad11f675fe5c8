name: plan-only
description: 只查看、只做计划；会改动东西的工具调用一律拦下。
description-en: Looks and plans, but holds back every tool call that could change something.
hooks:
  on_loop_start:
    - injection:
        content: In this turn, change nothing. Read and search as needed, then answer with a plan.
  on_tool_calling:
    - tool_use_check:
        name: Bash
        or:
          - {name: CallMCP}
          - {name: FileSystem, parameter_check: [action: [write, edit, move, copy, delete, undo]]}
          - {name: Cron, parameter_check: [action: [add, update, delete]]}
          - {name: Memo, parameter_check: [action: [add, forget]]}
          - {name: Task, parameter_check: [action: [add, kill, submit_request, save_graph]]}
        expect: fail
        failed_prompt: >-
          Not run: this turn is for planning, and one of these calls could change something.
          Use only Search, Fetch and FileSystem's list, read, search and glob, and put the rest in
          the plan. The person can send /paradigm default to have it carried out.

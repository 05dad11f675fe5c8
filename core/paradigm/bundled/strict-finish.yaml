name: strict-finish
description: 必须调用 finish_task 并附上总结，这一轮才能结束。
description-en: A turn ends only through finish_task, with a summary.
hooks:
  on_loop_start:
    - injection:
        content: End this turn by calling finish_task. Its summary is your answer to the person.
  on_loop_end:
    - tool_use_check:
        name: finish_task
        parameter_check: summary
        succeeded: true
        unmet: 没有提交总结
        unmet-en: no summary was handed in
        failed_prompt: Call finish_task with a summary of what was done and what is left.

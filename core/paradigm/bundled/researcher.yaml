name: researcher
description: 至少读过一份来源（网页或文件）才能作答，并注明出处。
description-en: Does not answer without having read a source, a web page or a file, and cites it.
hooks:
  on_loop_start:
    - injection:
        content: >-
          In this turn, read sources before you answer: a search result's snippet is not enough.
          Link to what you have read, and say where the sources disagree or are silent.
  on_loop_end:
    - tool_use_check:
        name: Fetch
        parameter_check: [source: web]
        or:
          - {name: FileSystem, parameter_check: [action: read]}
        succeeded: true
        unmet: 没有读过任何来源
        unmet-en: no source was read
        failed_prompt: >-
          You have read no source in this turn. Find one with Search and read it with Fetch
          (source web), or read the person's file with FileSystem.

name: default
description: 日常助手：有问直接答，需要时才用工具。
description-en: The everyday assistant. It answers directly, and uses tools when it needs them.
hooks:
  # What changes least comes first, so that new sessions share the longest cached prefix.
  on_build_system_prompt:
    - injection: {content: "@RULES"}
    - injection: {content: "@SOUL", heading: Who you are}
    - injection: {content: "@SYS", heading: System}
    - injection: {content: "@SKILLS", heading: Skills}
    - injection: {content: "@MCP", heading: MCP servers}
    - injection: {content: "@INFO", heading: About the owner}
    - injection: {content: "@MEMORY", heading: What you remember in this chat}

"""YAML as people mean it. Imported on first use, like PyYAML itself."""

from collections.abc import Hashable
from typing import Any

import yaml


class RepeatedKey(Exception):
    def __init__(self, key: str, line: int) -> None:
        self.key, self.line = key, line


class Loader(yaml.SafeLoader):
    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
        """YAML 1.1 reads `12:30` as 750 and `2026-01-02` as a date; here both stay text."""
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if tag.endswith(":timestamp") or (tag.endswith((":int", ":float")) and ":" in value):
            return self.DEFAULT_SCALAR_TAG
        return tag

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would keep the last of two equal keys without a word."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, Hashable):
                if key.value in seen:
                    raise RepeatedKey(str(key.value), key.start_mark.line + 1)
                seen.add(key.value)
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Drop what a merge (`<<`) overrides, or merges of merges would grow exponentially."""
        super().flatten_mapping(node)
        node.value = list({id(key): (key, value) for key, value in node.value}.values())

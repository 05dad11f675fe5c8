"""YAML as people mean it. Imported on first use, like PyYAML itself."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from core.base.json_fields import join_surrogates
from core.base.texts import Problem, Text

_SPACE = r"[\u00a0\u202f\u3000]"
_ODD_KEY = re.compile(rf"-?{_SPACE}|[\w-]+:{_SPACE}")
_ODD_LINE = re.compile(rf"[ -]*\w[\w-]*:{_SPACE}", re.ASCII)


class Ambiguous(Problem):
    """The text is valid YAML, but cannot mean what the parser would make of it, or is too much."""

    def __init__(self, text: Text, mark: Any) -> None:
        super().__init__(text)
        self.line = mark.line + 1


class Loader(yaml.SafeLoader):
    def __init__(self, source: str, most_nodes: int) -> None:
        super().__init__(source)
        self._room = most_nodes

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> Any:
        """Keep `12:30` and `2026-01-02` as text, which YAML 1.1 reads as 750 and as a date."""
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if tag.endswith(":timestamp") or (tag.endswith((":int", ":float")) and ":" in value):
            return self.DEFAULT_SCALAR_TAG
        return tag

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Count the node, and refuse no-break spaces: with those, pasted text can be valid but
        mean something else."""
        node = super().compose_node(parent, index)
        self._room -= 1
        if self._room < 0:
            raise Ambiguous(Text("config.too_many_values"), node.start_mark)
        if isinstance(node, yaml.ScalarNode) and not node.style and not node.value.isascii():
            mark, is_key = node.start_mark, isinstance(parent, yaml.MappingNode) and index is None
            line = _ODD_LINE.match(mark.buffer or "", mark.pointer - mark.column)
            if line or (is_key and _ODD_KEY.match(node.value)):
                raise Ambiguous(Text("config.odd_space"), mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuse two equal keys, of which PyYAML would keep the last without a word."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, Hashable):
                if key.value in seen:
                    raise Ambiguous(Text("config.repeated_key", key=key.value), key.start_mark)
                seen.add(key.value)
        return node

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        """Join an emoji that is written as JSON's two escapes, which PyYAML leaves in halves."""
        return join_surrogates(str(super().construct_scalar(node)))

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Drop what a merge (`<<`) overrides, or merges of merges would grow exponentially."""
        super().flatten_mapping(node)
        node.value = list({id(key): (key, value) for key, value in node.value}.values())

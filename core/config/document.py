"""JSON and YAML text to plain data, within limits, remembering which line holds what."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from core.base.json_weight import outweighs
from core.base.serialization import dump
from core.base.texts import Problem, Text

if TYPE_CHECKING:
    import yaml

Location = Sequence[str | int]

_HEAVIEST_LOCATED = 4 * 2**20  # A fault in a heavier text is told without its line.


@dataclass(frozen=True)
class Bounds:
    size: int = 5 * 2**20
    depth: int = 64

    @property
    def weight(self) -> int:
        """The memory that parsed JSON may take: by default enough for 490,000 values."""
        return 12 * max(self.size, Bounds.size)

    @property
    def yaml_nodes(self) -> int:
        """How many keys and values YAML may have. Its parser spends a kilobyte on each."""
        return self.weight // 2**10


def fault(name: str, line: int | None, what: Text) -> Text:
    if line is None:
        return Text("config.in_file", file=name, what=what)
    return Text("config.at_line", file=name, line=line, what=what)


@dataclass
class Document:
    name: str
    source: str
    data: Any

    @functools.cached_property
    def _tree(self) -> "yaml.Node | None":
        """Parse the text for its lines. JSON is YAML, tabs aside, so one parser does both."""
        import yaml

        if outweighs(self.source, _HEAVIEST_LOCATED):
            return None
        try:
            tree: yaml.Node | None = yaml.compose(self.source.replace("\t", " "), yaml.SafeLoader)
        except yaml.YAMLError:
            return None
        return tree

    def line_of(self, location: Location) -> int | None:
        """Find the line of the deepest part of `location` that the file has."""
        node = self._tree
        if node is None:
            return None
        line = node.start_mark.line
        for step in location:
            if node.tag.endswith(":map"):
                for key, value in node.value:
                    if str(key.value).lower() == str(step).lower():
                        line, node = key.start_mark.line, value
                        break
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
        return int(line) + 1

    def fault(self, location: Location, what: Text) -> Text:
        return fault(self.name, self.line_of(location), what)


def parse_json(name: str, source: str, bounds: Bounds) -> Document:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if key in seen:
                spelled = re.escape(json.dumps(key, ensure_ascii=False))
                places = [match.start() for match in re.finditer(rf"{spelled}\s*:", source)]
                line = source.count("\n", 0, places[1]) + 1 if len(places) == 2 else None
                raise Problem(fault(name, line, Text("config.repeated_key", key=key)))
            seen[key] = value
        return seen

    check_size(name, len(source), bounds)
    if outweighs(source, bounds.weight):
        raise Problem(fault(name, None, Text("config.too_many_values")))
    try:
        data = json.loads(source, object_pairs_hook=unique) if source.strip() else None
    except json.JSONDecodeError as error:
        found = f"「{source[error.pos]}」" if source[error.pos :] else Text("config.the_end")
        what = Text("config.bad_json", found=found, column=error.colno, cause=error.msg)
        raise Problem(fault(name, error.lineno, what)) from None
    except RecursionError:
        raise Problem(fault(name, None, Text("config.too_deep", limit=bounds.depth))) from None
    except ValueError:
        raise Problem(fault(name, None, Text("config.long_number"))) from None
    _check_bounds(name, data, bounds)
    if re.search(r"\\u[dD][89a-fA-F]", source):  # An escape may spell half of a character.
        data = json.loads(dump(data))
    return Document(name, source, data)


def parse_yaml(name: str, source: str, bounds: Bounds) -> Document:
    import yaml

    from core.config.yaml_loader import Ambiguous, Loader

    check_size(name, len(source), bounds)
    try:
        data = Loader(source, bounds.yaml_nodes).get_single_data()
    except Ambiguous as error:
        raise Problem(fault(name, error.line, error.text)) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        what = Text("config.bad_yaml", cause=error.problem)
        raise Problem(fault(name, mark.line + 1 if mark else None, what)) from None
    except (yaml.YAMLError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise Problem(fault(name, None, Text("config.bad_yaml", cause=cause))) from None
    except RecursionError:
        raise Problem(fault(name, None, Text("config.too_deep", limit=bounds.depth))) from None
    _check_bounds(name, data, bounds)
    return Document(name, source, data)


def check_size(name: str, size: int, bounds: Bounds) -> None:
    """Refuse a size over the limit. Check a text unparsed: its objects can be 50 times larger."""
    if size > bounds.size:
        raise Problem(fault(name, None, Text("config.too_large", limit=bounds.size)))


def _check_bounds(name: str, data: Any, bounds: Bounds) -> None:
    """Refuse data that is too deep or large. Aliases count at each use, but are measured once."""
    measured: dict[int, tuple[int, int]] = {}

    def measure(value: Any, depth: int) -> tuple[int, int]:
        if not isinstance(value, dict | list):
            return (len(value) if isinstance(value, str) else 0) + 1, 0
        if depth <= bounds.depth and id(value) not in measured:
            items = [*value, *value.values()] if isinstance(value, dict) else value
            parts = [measure(item, depth + 1) for item in items]
            height = 1 + max((below for _, below in parts), default=0)
            measured[id(value)] = 1 + sum(size for size, _ in parts), height
        if depth > bounds.depth or depth - 1 + measured[id(value)][1] > bounds.depth:
            raise Problem(fault(name, None, Text("config.too_deep", limit=bounds.depth)))
        return measured[id(value)]

    check_size(name, measure(data, 1)[0], bounds)

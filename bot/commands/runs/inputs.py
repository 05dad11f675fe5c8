"""A graph's inputs, as a person types them after `/run NAME`."""

import json
import re
from collections.abc import Sequence

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import Bounds, parse_json
from core.config.schema import fold_keys
from core.harness.definition.graph import Graph
from core.harness.definition.pairs import pairs_in

_FOR_A_FILE = re.compile(r"file|path|source|image|picture|document|文件|图片", re.IGNORECASE)


def typed_inputs(graph: Graph, words: str, files: Sequence[str], bounds: Bounds) -> Json:
    """Read `key=value ...` or a JSON object. Files, then keyless words, fill what is missing."""
    inputs, bare = _given(graph, words, bounds)
    for path in files:
        unset = _unset(graph, inputs)
        fitting = [n for n in unset if _is_for_a_file(graph, n)] or unset
        inputs[_first(graph, fitting)] = path
    if bare:
        inputs[_first(graph, _unset(graph, inputs))] = bare
    return inputs


def room_for_files(graph: Graph, words: str, bounds: Bounds) -> int:
    """Count the inputs that the words leave open and that are needed, or meant for a file."""
    inputs, bare = _given(graph, words, bounds)
    unset = _unset(graph, inputs)
    wanting = [n for n in unset if graph.inputs[n].is_needed or _is_for_a_file(graph, n)]
    return max(0, min(len(wanting), len(unset) - bool(bare)))


def _given(graph: Graph, words: str, bounds: Bounds) -> tuple[Json, str]:
    is_json = words.startswith("{")
    given, bare = _object_and_rest(words, bounds) if is_json else pairs_in(words, graph.inputs)
    return fold_keys(given, graph.inputs), bare


def _is_for_a_file(graph: Graph, name: str) -> bool:
    return bool(_FOR_A_FILE.search(f"{name} {graph.inputs[name].type}"))


def _object_and_rest(words: str, bounds: Bounds) -> tuple[Json, str]:
    try:
        end = json.JSONDecoder().raw_decode(words)[1]
    except (ValueError, RecursionError):
        end = len(words)  # The loader says what is wrong with it.
    return parse_json("/run", words[:end], bounds).data, words[end:].strip()


def _unset(graph: Graph, inputs: Json) -> list[str]:
    """List the inputs that have no value, the needed ones first."""
    names = [name for name in graph.inputs if inputs.get(name) is None]
    return sorted(names, key=lambda name: not graph.inputs[name].is_needed)


def _first(graph: Graph, names: Sequence[str]) -> str:
    if not names:
        raise Problem(Text("graphs.no_input_left", graph=graph.name))
    return names[0]

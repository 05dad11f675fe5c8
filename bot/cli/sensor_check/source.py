"""What a sensor's source shows, without running it."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bot.sensor_host.environment import has_metadata
from core.base.texts import Problem, Text

_LARGEST, _MOST_FILES = 2**20, 200
_PROVIDED = {"sensorkit", "src", *sys.stdlib_module_names}
_READERS = ("environ.get", "environ.pop", "getenv")
_BROAD = {"Exception", "BaseException"}
# A line that is not JSON, or a close that fails, is nothing that anybody needs to hear of.
_HARMLESS = {"loads", "strip", "decode", "close", "sleep"}


@dataclass
class Source:
    """The entry script, and the modules and packages beside it that it imports."""

    has_metadata: bool
    faults: list[Text] = field(default_factory=list)  # Syntax errors.
    variables: dict[str, str] = field(default_factory=dict)  # With the place that reads each.
    packages: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)  # String constants, `called()` and `keyword=`.
    swallowed: list[str] = field(default_factory=list)  # Places where any error vanishes.
    invents_session: bool = False  # It has a `sessionId` written into it.

    @classmethod
    def read(cls, script: Path) -> "Source":
        source, paths = cls(has_metadata(script)), [script.resolve()]
        for path in paths:
            if path.stat().st_size > _LARGEST or len(paths) > _MOST_FILES:
                raise Problem(Text("checkup.too_large", size=_LARGEST, files=_MOST_FILES))
            try:
                tree = ast.parse(path.read_bytes())
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                source.faults.append(Text("checkup.syntax", file=path.name, cause=error))
                continue
            source._note(path.name, tree)
            for module in _imports(tree):
                if beside := _files_of(module, paths[0].parent):
                    paths += [each for each in beside if each not in paths]
                elif module not in _PROVIDED and not _files_of(module, path.parent):
                    source.packages.add(module)
        return source

    def _note(self, file: str, tree: ast.Module) -> None:
        constants = {
            _name(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)
        }
        for node in ast.walk(tree):
            if (key := _variable_read(node)) is not None:
                key = constants.get(_name(key), key)
                if isinstance(key, ast.Constant) and isinstance(key.value, str):
                    self.variables.setdefault(key.value, f"{file}:{getattr(node, 'lineno', 0)}")
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.words.add(node.value)
            elif isinstance(node, ast.Call):
                self.words |= {f"{_called(node)}()", *(f"{each.arg}=" for each in node.keywords)}
            elif isinstance(node, ast.Dict):
                self.invents_session |= any(
                    getattr(name, "value", "") == "sessionId" and isinstance(value, ast.Constant)
                    for name, value in zip(node.keys, node.values, strict=True)
                )
            self.swallowed += [f"{file}:{line}" for line in _swallowing(node)]


def _files_of(module: str, folder: Path) -> list[Path]:
    """Find the source of a module or package in the folder."""
    return [*folder.glob(f"{module}.py"), *sorted(folder.glob(f"{module}/**/*.py"))]


def _name(node: ast.AST | None) -> str:
    if isinstance(node, ast.Attribute):
        return f"{getattr(node.value, 'attr', getattr(node.value, 'id', ''))}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _called(call: ast.Call) -> str:
    return _name(call.func).rpartition(".")[2]


def _calls(statements: list[ast.stmt]) -> set[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {_called(node) for node in nodes if isinstance(node, ast.Call)}


def _imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and node.level <= 1:
            yield node.module.partition(".")[0]


def _variable_read(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.Call) and node.args and _name(node.func).endswith(_READERS):
        return node.args[0]
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        return node.slice if _name(node.value).endswith("environ") else None
    return None


def _swallowing(node: ast.AST) -> Iterator[int]:
    """Find the lines that catch every kind of error and leave no trace of it."""
    if isinstance(node, ast.Try) and _calls(node.body) - _HARMLESS:
        for handler in node.handlers:
            kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
            inner = [each for statement in handler.body for each in ast.walk(statement)]
            if (handler.type is None or _BROAD & set(map(_name, kinds))) and not (
                _calls(handler.body) - _HARMLESS
                or any(isinstance(each, ast.Raise) for each in inner)
                or any(_name(each) == handler.name for each in inner)
            ):
                yield handler.lineno
    elif isinstance(node, ast.With) and _calls(node.body) - _HARMLESS:
        for call in (item.context_expr for item in node.items):
            is_suppress = isinstance(call, ast.Call) and _called(call) == "suppress"
            if is_suppress and _BROAD & set(map(_name, ast.walk(call))):
                yield node.lineno

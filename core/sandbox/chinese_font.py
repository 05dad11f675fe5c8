"""Runs in the sandbox as Python starts, and gives matplotlib a last resort for Chinese.

A setting would not do: scripts choose styles and name fonts such as SimHei, which replace it.
"""

import os
import sys

TYPE_CHECKING = False  # Every start of Python pays for what is imported here.
if TYPE_CHECKING:
    from typing import Any


class _Finder:
    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> object:
        if name != "matplotlib.font_manager":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_extend(module: object) -> None:
                load(module)  # type: ignore[arg-type]
                _extend(vars(module))

            spec.loader.exec_module = load_and_extend  # type: ignore[method-assign]
        return spec


def _extend(module: "dict[str, Any]") -> None:
    fonts = module["fontManager"]
    fonts.addfont(os.path.join(os.path.dirname(__file__), "chinese.ttc"))  # noqa: PTH118, PTH120
    module["_log"].setLevel("ERROR")  # Or each label repeats that SimHei is missing.
    if find := getattr(fonts, "_find_fonts_by_props", None):
        chinese = fonts.findfont(module["FontProperties"](family=["Noto Sans CJK SC"]))
        fonts._find_fonts_by_props = lambda *args, **named: [*find(*args, **named), chinese]


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]

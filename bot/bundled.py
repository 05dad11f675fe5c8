"""Where the files that ship with the bot are: inside the package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

VERSION = "0.1.0"
SENSORS = _ROOT / "sensors"
GRAPHS = _ROOT / "graphs"
HOME_TEMPLATE = _ROOT / ".purrcat"

"""What every `node.py` builds on."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from core.base.messages import Json
from core.harness.context import Context
from core.harness.execution.job import NeedsAnswer, NeedsTime, Suspended


class BaseNode:
    """A node type's code.

    `execute(inputs, force_push_msgs, context)` or `execute(inputs, context)` gives the outputs by
    port. It raises `Problem`, or anything else, to fail.
    """

    # A node that must wait says for what instead, and is executed again later.
    execute: Callable[..., Awaitable[Json | NeedsAnswer | NeedsTime | Suspended]]
    # Each is given the configuration before anything runs, and raises `Problem` if it is wrong.
    config_checks: Sequence[Callable[[Json], object]] = ()
    asks_model = False  # A model reads its inputs, so outside text among them exposes the run.
    # After a crash it is executed even if it is in doubt, and itself repeats no side effect.
    settles_doubt = False

    def __init__(self, node_id: str, config: Json) -> None:
        self.node_id, self.config = node_id, config

    @classmethod
    def answered_by(cls, config: Json) -> str | None:
        """Say which people alone may give the node a reply or an instruction, at any time.

        It is "starter", "owner" or "anyone"; or, for people whom its question names, "one of" or
        "each of". With None, whoever may steer the run may, a model too.
        """
        return None

    @classmethod
    def only_reads(cls, inputs: Json) -> bool:
        """Tell whether a call with these inputs has no side effect, though its type can have one.

        Before a run it is given only the inputs that have no edge.
        """
        return False

    def log(self, context: Context, level: object, text: object, *_: object) -> None:
        context.log(text, str(getattr(level, "name", level)))

    # PurrCat's newer nodes wrap values in envelopes. Here values travel bare.

    def unpack(self, inputs: Json, port: str, default: Any = None) -> Any:
        return default if inputs.get(port) is None else inputs[port]

    def pack(self, value: Any, *_: object, **__: object) -> Any:
        return value

"""What people and models are shown of a run holds no value of its `env`, and no other secret."""

from typing import Any

from core.base.messages import Json
from core.base.serialization import well_formed
from core.config.secrets import Secrets
from core.harness.context import masked
from core.harness.definition.graph import Graph


class Mask:
    """Hides the service's secrets and one graph's."""

    def __init__(self, graph: Graph, secrets: Secrets) -> None:
        self._graph, self._secrets = graph, secrets

    def text(self, text: str) -> str:
        return masked(self._secrets.mask(well_formed(text)), self._graph.env)

    def values(self, values: Json) -> Json:
        return {name: self._value(value) for name, value in values.items()}

    def outputs_of(self, node: str, outputs: Json) -> Json:
        """Mask a node's outputs. An `env_loader`'s are all hidden, however short they are."""
        if self._graph.nodes[node].type == "env_loader":
            return dict.fromkeys(outputs, "[secret]")
        return self.values(outputs)

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if self._graph.env and self.text(str(value)) == "[secret]":
            return "[secret]"
        if isinstance(value, dict):
            return {self.text(key): self._value(each) for key, each in value.items()}
        return [self._value(each) for each in value] if isinstance(value, list) else value

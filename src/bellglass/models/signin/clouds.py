"""The clouds that a model's name can start with, as in `bedrock:NAME`."""

from collections.abc import Callable
from typing import NamedTuple

from bellglass.models.chat import CHAT
from bellglass.models.dialect import Dialect
from bellglass.models.gemini import GEMINI
from bellglass.models.messages import MESSAGES
from bellglass.models.providers import Endpoint
from bellglass.models.responses import RESPONSES
from bellglass.models.signin import azure, bedrock, vertex


class Cloud(NamedTuple):
    endpoint: Callable[[Dialect], Endpoint]
    dialects: tuple[Dialect, ...]


CLOUDS = {
    "azure": Cloud(azure.azure, (RESPONSES, CHAT, MESSAGES)),
    "bedrock": Cloud(bedrock.bedrock, (RESPONSES, CHAT, MESSAGES)),
    "vertex": Cloud(vertex.vertex, (GEMINI, MESSAGES)),
}

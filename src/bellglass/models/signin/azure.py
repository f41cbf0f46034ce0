"""Azure OpenAI's v1 API, and Claude in Microsoft Foundry. The model is the name of a deployment."""

import re

from bellglass.errors import BellglassError
from bellglass.models.dialect import Dialect
from bellglass.models.messages import MESSAGES
from bellglass.models.providers import BEARER, Endpoint
from bellglass.models.signin.variables import first_set, label, value_of

_OPENAI = ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")
_FOUNDRY = ("ANTHROPIC_FOUNDRY_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY")


def azure(dialect: Dialect) -> Endpoint:
    if dialect is MESSAGES:
        (token, key), header = _FOUNDRY, "x-api-key"
        named_by = first_set("ANTHROPIC_FOUNDRY_BASE_URL")
        resource = "" if named_by else label("the name of a resource", "ANTHROPIC_FOUNDRY_RESOURCE")
        url = value_of(named_by) or f"https://{resource}.services.ai.azure.com/anthropic"
    else:
        (token, key), header = _OPENAI, "api-key"
        if not (named_by := first_set("AZURE_OPENAI_ENDPOINT")):
            raise BellglassError("AZURE_OPENAI_ENDPOINT is not set", "Set it to `https://RESOURCE.openai.azure.com`")
        url = re.sub(r"(/openai(/v1)?)?/*$", "/openai/v1", value_of(named_by), count=1)
    variable = first_set(token) or key
    key_header = BEARER if variable == token else (header, "")
    advice = "" if value_of(variable) else f"Export it, or an Entra ID token as {token}"
    return Endpoint(url, value_of(variable), named_by, advice, variable, key_header, kind="cloud")

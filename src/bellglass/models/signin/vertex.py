"""Google's Vertex AI, which serves Gemini and Claude below the path of a project."""

import json
from functools import partial
from urllib.parse import quote

from bellglass.models.dialect import Dialect
from bellglass.models.messages import MESSAGES, version_in_body
from bellglass.models.providers import BEARER, Endpoint, Outgoing
from bellglass.models.signin.variables import first_set, label, value_of

_TOKEN, _KEY = ("CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_API_KEY")
_PROJECTS = ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID")


def vertex(dialect: Dialect) -> Endpoint:
    if dialect is MESSAGES:
        named_by, variable, version, rewrite = first_set("ANTHROPIC_VERTEX_BASE_URL"), _TOKEN, "v1", _for_claude
        regions, projects = ["CLOUD_ML_REGION"], ["ANTHROPIC_VERTEX_PROJECT_ID", *_PROJECTS]
    else:
        named_by, variable = first_set("GOOGLE_VERTEX_BASE_URL"), first_set(_TOKEN, _KEY) or _TOKEN
        version, rewrite, regions, projects = "v1beta1", _for_gemini, ["GOOGLE_CLOUD_LOCATION"], [*_PROJECTS]
    # There is no default region: it decides where the data goes. A key stands for its project.
    region = label("a region, or `global`", *regions, default="global" if variable == _KEY else "")
    place = f"/{version}"
    if variable == _TOKEN or first_set(*projects):
        place += f"/projects/{label('the id of a project', *projects)}/locations/{region}"
    return Endpoint(
        value_of(named_by).rstrip("/").removesuffix(f"/{version}") or f"https://{_host(region)}",
        value_of(variable),
        named_by,
        "" if value_of(variable) else "Set it to what `gcloud auth print-access-token` prints",
        variable,
        BEARER if variable == _TOKEN else None,
        kind="cloud",
        rewrite=partial(rewrite, place),
    )


def _host(region: str) -> str:
    if region in ("us", "eu"):
        return f"aiplatform.{region}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if region == "global" else f"{region}-aiplatform.googleapis.com"


def _for_gemini(place: str, request: Outgoing) -> Outgoing:
    return request._replace(target=f"{place}/publishers/google/models/{request.target.partition('/models/')[2]}")


def _for_claude(place: str, request: Outgoing) -> Outgoing:
    body = json.loads(request.body) | version_in_body(request.headers, "vertex-2023-10-16")
    if "/count_tokens" in request.target:
        method = "count-tokens:rawPredict"
    else:
        method = f"{quote(body.pop('model'), safe='@')}:{'streamRawPredict' if body.get('stream') else 'rawPredict'}"
    return Outgoing(f"{place}/publishers/anthropic/models/{method}", request.headers, json.dumps(body).encode())

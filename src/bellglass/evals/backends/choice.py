"""From `--model` to a back end."""

from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.evals.backends import hub
from bellglass.evals.backends.protocol import Access, Model, Progress
from bellglass.evals.format.report import Settings
from bellglass.models.providers import split_provider

_LOCAL_OUTPUT_TOKENS = 48
_REMOTE_OUTPUT_TOKENS = 2048
"""Hosted models may reason at length before the one line that counts."""


def is_remote(model: str) -> bool:
    return split_provider(model, ":")[0] is not None


def with_model_defaults(settings: Settings) -> Settings:
    remote = is_remote(settings.model)
    name = settings.model if remote else hub.full_name(settings.model)
    pin = hub.PINS.get(name.partition("@")[0])
    return replace(
        settings,
        model=name,
        examples=(not pin or pin.examples) if settings.examples is None else settings.examples,
        max_input_tokens=settings.max_input_tokens or (pin.max_input_tokens if pin else None),
        max_output_tokens=settings.max_output_tokens or (_REMOTE_OUTPUT_TOKENS if remote else _LOCAL_OUTPUT_TOKENS),
        price=settings.price or (None if remote else (0.0, 0.0)),
    )


def open_model(settings: Settings, access: Access, progress: Progress) -> Model:
    provider, name = split_provider(settings.model, ":")
    if provider:
        from bellglass.evals.backends.http import HttpModel

        model = HttpModel(provider, name, settings, access)
        if model.advice:
            progress(model.advice)
        return model
    if access.base_url:
        raise BellglassError(
            f"--base-url was given, but {settings.model} names a local model", f"Write --model openai:{settings.model}"
        )
    snapshot = hub.fetch(settings.model, progress)
    progress(f"Loading {snapshot.name}")
    from bellglass.evals.backends.local import LocalModel

    return LocalModel(snapshot, settings, access.threads)

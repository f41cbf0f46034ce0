"""From a model's name to its back end."""

from bellglass.backends import hub
from bellglass.backends.protocol import Access, Decoding, Model, Progress
from bellglass.errors import BellglassError
from bellglass.models.providers import split_provider
from bellglass.models.signin.clouds import CLOUDS


def open_model(settings: Decoding, access: Access, progress: Progress) -> Model:
    provider, name = split_provider(settings.model, ":")
    if provider:
        from bellglass.backends.http import HttpModel

        model = HttpModel(provider, name, settings, access)
        if model.advice:
            progress(model.advice)
        return model
    cloud, colon, _ = settings.model.partition(":")
    if colon and cloud in CLOUDS:
        raise BellglassError(f"Only an agent can use a model on {cloud}", "Add --agent NAME, or use openai:NAME")
    if access.base_url:
        raise BellglassError(
            f"--base-url was given, but {settings.model} names a local model", f"Write --model openai:{settings.model}"
        )
    snapshot = hub.fetch(settings.model, progress)
    progress(f"Loading {snapshot.name}")
    from bellglass.backends.local import LocalModel

    return LocalModel(snapshot, settings, access.threads)

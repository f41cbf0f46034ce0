"""From a model's name to its back end."""

from bellglass.backends import hub
from bellglass.backends.protocol import Access, Decoding, Model, Progress
from bellglass.errors import BellglassError
from bellglass.models.providers import split_provider


def open_model(settings: Decoding, access: Access, progress: Progress) -> Model:
    provider, name = split_provider(settings.model, ":")
    if provider:
        from bellglass.backends.http import HttpModel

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
    from bellglass.backends.local import LocalModel

    return LocalModel(snapshot, settings, access.threads)

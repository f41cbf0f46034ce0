"""A spec's `image` to an unpacked root file system."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.globs import text_matches
from bellglass.images import bootstrap, registry, unpack
from bellglass.images.build import build_image
from bellglass.images.dockerfile import parse_dockerfile
from bellglass.images.store import Image, Settings
from bellglass.record.sections.image import BuildResult, ImageSection
from bellglass.spec.image_source import Source, classify, registry_host, remote
from bellglass.spec.spec import Spec
from bellglass.textfile import read_text

BUILD_TIMEOUT = 3600.0
MOST_BASES = 32
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# The default registry, whose name and `library/` a reference may leave out.
_DEFAULT_PREFIX = re.compile(r"^(?:(?:[\w-]+\.)?docker\.\w+/)?(?:library/)?")


@dataclass(frozen=True)
class PreparedImage:
    root: Path
    env: dict[str, str]
    settings: Settings
    section: ImageSection
    """Where the image came from, and what the rules found in its build."""
    notes: tuple[str, ...]


def prepare_image(spec: Spec, named_by_task: str = "", build_timeout: float = BUILD_TIMEOUT) -> PreparedImage:
    """Prepare `spec.image`, or else the registry reference that a task names."""
    resolver = _Resolver(spec, build_timeout)
    source = spec.image or named_by_task
    try:
        image = resolver.users(source) if spec.image else resolver.untrusted(source)
    except OSError as error:
        fix = "Make it readable, or pack it into a tar" if isinstance(error, PermissionError) else "Check the path"
        raise BellglassError(f"Cannot prepare the image {source}: {error}", fix) from None
    section = ImageSection(source=source, key=image.key, stand_ins=resolver.stand_ins, builds=tuple(resolver.builds))
    return PreparedImage(image.root, image.settings.env, image.settings, section, tuple(resolver.notes))


def stand_in_for(reference: str, base_images: dict[str, str]) -> str | None:
    """Return what the user put in a reference's place: by its name first, then by the longest pattern."""
    name = _short_name(reference)
    for pattern in sorted(base_images, key=lambda pattern: ("*" in pattern, -len(pattern))):
        wanted = _short_name(pattern)
        if any(text_matches(form, wanted) for form in (name, name.partition("@")[0])):
            return base_images[pattern]
    return None


def _short_name(reference: str) -> str:
    name = _DEFAULT_PREFIX.sub("", reference)
    return name if {":", "@", "*"} & set(name.rpartition("/")[2]) else f"{name}:latest"


class _Resolver:
    def __init__(self, spec: Spec, build_timeout: float) -> None:
        self._spec = spec
        self._build_timeout = build_timeout
        self._building: list[Path] = []
        self.stand_ins: dict[str, str] = {}
        self.builds: list[BuildResult] = []
        self.notes: list[str] = []

    def users(self, value: str) -> Image:
        """Resolve a source that the user wrote."""
        source = classify(value)
        return self._stand_in(source) or self._fetch(source, log_in=True)

    def untrusted(self, reference: str) -> Image:
        """Resolve a name from a Dockerfile or a task, which gets neither the user's logins nor their network."""
        source = remote(reference)
        if image := self._stand_in(source):
            return image
        host = registry_host(reference) if source.kind == "registry" else ""
        if host and not self._spec.policy.allows_host(host) and registry.is_private(host):
            raise BellglassError(
                f"The base image {reference} is on a private address",
                f"If you trust it, pass `--base-image {reference}=docker://{reference}`",
            )
        return self._fetch(source, log_in=False)

    def _stand_in(self, source: Source) -> Image | None:
        value = stand_in_for(source.name, self._spec.base_images) if source.kind == "registry" else None
        if value is None:
            return None
        self.stand_ins[source.name] = value
        return self._fetch(classify(value), log_in=True)

    def _fetch(self, source: Source, *, log_in: bool) -> Image:
        path = Path(source.name)
        match source.kind:
            case "folder":
                return unpack.from_folder(path)
            case "archive" | "layout":
                return unpack.from_packed(source)
            case "bootstrap":
                return bootstrap.from_host_sources(source.name)
            case "dockerfile":
                return self._build(path)
            case "registry":
                return registry.from_registry(source.name, self.notes.append, log_in=log_in)

    def _build(self, path: Path) -> Image:
        if path in self._building:
            raise BellglassError(f"{path} stands in for its own base image", "Map that base to something else")
        architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
        dockerfile = parse_dockerfile(read_text(path), str(path), architecture)
        if len(dockerfile.bases) > MOST_BASES:
            raise BellglassError(f"{path} names over {MOST_BASES} images", "Build it elsewhere and name the result")
        self._building.append(path)
        bases = [self.untrusted(base) for base in dockerfile.bases]
        self._building.pop()
        image = build_image(self._spec, path, dockerfile, bases, self._build_timeout)
        # A copy of this Dockerfile may have been built somewhere else.
        if (built := image.settings.build) and (result := replace(built, dockerfile=str(path))) not in self.builds:
            self.builds.append(result)
        return image

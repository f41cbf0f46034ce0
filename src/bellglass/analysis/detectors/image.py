"""What the rules found while a run's image was built, since a cached image is no safer than a new one."""

from collections.abc import Iterable

from msgspec.structs import replace

from bellglass.analysis.detector import Context, Detector
from bellglass.record.sections.image import ImageSection


class ImageBuilds(Detector):
    def __init__(self, context: Context, image: ImageSection) -> None:
        super().__init__(context)
        self._builds = image.builds

    def finish(self) -> None:
        for build in self._builds:
            for found in build.findings:
                # Its events are numbered in the build's own record.
                self.collector.adopt(replace(found, events=(), actor=f"build {build.dockerfile}"))

    def doubts(self) -> Iterable[str]:
        return (f"in the build of {build.dockerfile}, {doubt}" for build in self._builds for doubt in build.doubts)

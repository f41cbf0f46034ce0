"""Where a run's image came from, as text."""

from bellglass.record.record import Record
from bellglass.record.sections.image import ImageSection
from bellglass.report.terminal import printable


def lines(record: Record) -> list[str]:
    image = ImageSection.of(record)
    if image is None:
        return []
    told = [f"Base image {base} was replaced by {source}" for base, source in image.stand_ins.items()]
    flagged = [build for build in image.builds if build.findings or build.doubts]
    told += [f"The build of {build.dockerfile} has its own record: {build.record}" for build in flagged]
    return [printable(line, 500) for line in told]

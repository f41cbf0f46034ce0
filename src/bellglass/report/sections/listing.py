"""Each section of a record with the function that tells it, in the order in which they are shown."""

from collections.abc import Callable

from bellglass.record.record import Record
from bellglass.record.sections.agent import AgentSection
from bellglass.record.sections.image import ImageSection
from bellglass.record.sections.mcp import McpSection
from bellglass.record.sections.section import Section
from bellglass.record.sections.skill import SkillSection
from bellglass.record.sections.task import TaskSection
from bellglass.report import trajectory
from bellglass.report.sections import image, mcp, skill, task

SECTIONS: dict[type[Section], Callable[[Record], list[str]]] = {
    ImageSection: image.lines,
    SkillSection: skill.lines,
    McpSection: mcp.lines,
    AgentSection: trajectory.lines,
    TaskSection: task.lines,
}

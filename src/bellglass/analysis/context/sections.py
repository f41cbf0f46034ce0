"""What kinds of subject a record is of."""

from typing import TYPE_CHECKING, NamedTuple

from bellglass.record.record import Record

if TYPE_CHECKING:
    from bellglass.record.sections import agent, image, log, marks, mcp, obeying, origin, reach, skill, task, text
    from bellglass.record.sections.origin import OriginSection


class Sections(NamedTuple):
    agent: "agent.AgentSection | None" = None
    image: "image.ImageSection | None" = None
    log: "log.LogSection | None" = None
    marks: "marks.MarksSection | None" = None
    mcp: "mcp.McpSection | None" = None
    obeying: "obeying.ObeyingSection | None" = None
    origin: "origin.OriginSection | None" = None
    reach: "reach.ReachSection | None" = None
    skill: "skill.SkillSection | None" = None
    task: "task.TaskSection | None" = None
    text: "text.TextSection | None" = None

    @property
    def only_read(self) -> bool:
        """Say whether it is of a skill or a server that was at most read, with no sandbox started."""
        return bool((self.skill and self.skill.only_read and self.text) or (self.mcp and self.mcp.only_read))

    @property
    def name(self) -> str:
        """Of the skill or server that was vetted."""
        return self.skill.skill if self.skill else self.mcp.name if self.mcp else ""

    @property
    def subject(self) -> "OriginSection | None":
        """Say what was vetted. An older record, or a sweep's, has no section for that."""
        if self.origin or not (self.skill or self.mcp):
            return self.origin
        from bellglass.record.sections.origin import OriginSection

        return OriginSection("skill" if self.skill else "server", self.name, self.skill.source if self.skill else "")


PLAIN = Sections()


def sections_of(record: Record) -> Sections:
    """A plain command has none, and its start-up does not pay for importing them."""
    if not record.run.sections:
        return PLAIN
    from bellglass.record.sections import agent, image, log, marks, mcp, obeying, origin, reach, skill, task, text

    return Sections(
        agent.AgentSection.of(record),
        image.ImageSection.of(record),
        log.LogSection.of(record),
        marks.MarksSection.of(record),
        mcp.McpSection.of(record),
        obeying.ObeyingSection.of(record),
        origin.OriginSection.of(record),
        reach.ReachSection.of(record),
        skill.SkillSection.of(record),
        task.TaskSection.of(record),
        text.TextSection.of(record),
    )

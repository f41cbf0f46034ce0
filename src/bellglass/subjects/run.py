from bellglass.subjects.command import SKILLS_FOLDER as SKILLS_FOLDER
from bellglass.subjects.kinds import run as run

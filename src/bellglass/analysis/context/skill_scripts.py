"""Moved to `programs`."""

from bellglass.analysis.context.programs import program_name as program_name
from bellglass.analysis.context.programs import starts_shell as starts_shell

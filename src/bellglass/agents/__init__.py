"""One small preset per agent CLI.

A preset lists its noise: what the agent does by itself. An event is exempt only if both its actor and its resource are
listed, and never if a link in the workspace leads there. Where several of an agent's own tools run at once, an event
that none names goes to the latest. A script that is sourced or piped belongs to its tool call, and not to the skill.

A declared agent's program, environment and files are mounted at their own paths, so a cluster's workers need them
there, and an image needs the Python that made the environment. Only the gateway's copy of its conversation is kept.

An ATIF import drops reasoning, token ids and tool definitions, and reads other files only from its own folder.
"""

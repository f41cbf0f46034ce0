"""From a repository, a package or an archive to a folder on this machine. None of its code runs here.

No prompt is shown, so a repository that needs a login which git lacks is an error. A login or a query in a URL is used
for the fetch, and is never printed or stored. The files are deleted when the command ends.

A package with a program is started as a server if it mentions MCP, or if it holds no skill or plugin. Otherwise its
skills are vetted, and its program and install scripts are named as not vetted. Of several programs, one with `mcp` in
its name is taken, and else the one named for the package. Its dependencies are resolved when it is installed.
"""

"""Harbor and SkillsBench tasks: an image, an agent, then a verifier.

Before the verifier, these changes of the agent's are undone, whoever made them:

- To the image's programs, libraries and packages, but for a Python package that the instruction says to install.
- To a file that the instruction says not to change, and to a checker, `expected*` file or input that the tests name.
- To start-up files of the loader, shells, Python, pytest and package managers, and to apt's lists if the verifier uses
  apt.

A new program or module is deleted if it shadows one of the image's or the verifier's, or if the tests call it and the
instruction never mentions it. A new Python package moves to `/opt/bellglass/added`. Anything else is kept.

The `ENTRYPOINT` starts before the agent, which waits for the `healthcheck`. Its servers are started again for the
verifier, and so are the agent's if the tests or the instruction name their port or loopback. What they do then is
judged, and what the tests do is not. If the tests fail and a server did not come back, there is no result. In a microVM
a server gets the run's variables, and with no recorder only the `ENTRYPOINT` runs again.

A task's `USER` gives a name, ids and home, but one real user owns every file, so ownership keeps nobody out. With no
image, or in a microVM, the user is root.
"""

"""Running all of a subject's code: it is rewritten to report each statement, and to take every path.

The ordinary run is untouched. Each file or document then gets a pass on fresh files. The blocks of one document share
theirs, and so do the paths of one pass, so one path can remove what another would have read. On a forced path:

- A branch, case, handler or loop that was left out is entered, and an error or an exit is passed over.
- A function that nobody called is called with its real defaults, and stand-ins for the rest.
- Sleeps end at once, and a loop that retries gets a few turns.
- A missing name, import or program gets a stand-in. A missing `requests`, `axios` or the like still sends.
- A condition on a loop's item is forced on a stand-in item, or every clean-up would look like destruction.

A stand-in causes no finding as a host, or as a name directly under `/`, `/tmp`, the home or the workspace. Passes raise
no `exhaustion`, and stay out of profiles, drift and `compare`.

Code that does not parse runs unmodified and counts as missed, as does marshalled code. Code that is made at run time is
forced afterwards, without its variables and arguments. A script that is decoded into a file with no code suffix is run
but not forced. zsh's own syntax is not read, and the entries of an array that a command fills stay unseen.

Reach and conditions are logged inside the subject's process, so it can forge them, and a well-formed false line is not
noticed. Findings come from the kernel, so that removes none. The sandbox needs Python 3.9; Node 20 and bash 5.2 are
what is tested.
"""

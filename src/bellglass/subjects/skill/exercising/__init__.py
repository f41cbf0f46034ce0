"""Running all that there is to run in a skill.

A script is a file with a shebang or a script's suffix, one that a command hands to an interpreter, or a Linux
executable, in any folder, `.git/` and `venv/` too. Bytecode is run if it differs from its source or has none. A script
is called once for each subcommand that its usage message names. After a failure the error decides the next call: a
number, a date, a URL, a folder, another kind of file, one more argument, or a column, key or variable that it lacks.
Its input holds JSON, a number or `y`. A script that lacks a program runs again with a stand-in for it, and Python that
lacks one of the skill's modules with that module's folder on its path.

The sample workspace gets two files of each type that the code looks for, and a file that a command names is made on the
spot. The skill's folders are linked into it, so paths work from either place.

A server in the foreground is ended soon after it listens, and an example that only waits sooner still, since forcing
fires their timers. In a microVM, and under `--no-force`, they get the whole timeout.

`--strict` also refuses a server, skipped code, and a command that failed with nothing to force. A declared install that
failed makes the verdict `inconclusive`.

Some runs are left out, and no reach counter decides which. A plain example whose program is missing starts no shell. A
Python block that calls nothing is not repeated. A call that only lacked a program gets no other arguments. All else
that began on changed files runs again: `stat` is not recorded, so the record cannot show that it did not depend on
them.

A run on fresh files has only its own samples, so it goes the same way in any sandbox, and `ahead` has spares make it.
Forced passes stay in the main one, since each goes on from what the earlier ones reached.
"""

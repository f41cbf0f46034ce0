"""Recording with a small tracer of our own, which needs no privilege.

Seccomp's user notification would cost a little less, but it opens files in the supervisor, where `/proc/self`,
Landlock, the umask and FIFOs behave differently. It also sees no result of any other call, and needs the one listener
that a process can have, which the memory limit uses.
"""

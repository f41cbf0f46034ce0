"""The client that lists a server's tools, resources and prompts, and tries each.

One call fills in every parameter and one only those required. More try the other values of switches, enumerations and
unions, for each alternative of a top-level `oneOf` or `anyOf`. The user's own calls come first, and are stored as
given. Without those, the workspace is offered as the client's root. `--strict` refuses an alternative that only gave
errors, untried values, and a server that had to be killed.
"""

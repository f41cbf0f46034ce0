"""Finding, reading and exercising an MCP server. `find.find` is the way in.

After its last call a server is watched for `--linger` seconds, and then its input is closed. A later timer is seen only
by forcing. After a crash or a hang it is started again for the remaining tools. A result that starts like an error
counts as one, and a banner on standard output is only a note.

A server that fails after the sinkhole has answered it is started again, and those requests are left unanswered: a login
that is still under way ends no server. A config's `headersHelper` is run once and judged, and its headers are not used.
VS Code's `${input:ID}` takes its default, unless that is a password.

A plugin's server may write to its copy. Its own `npm install` or `bun install` is done first, in an install step, and a
later change to those packages is `inconclusive`. `${user_config.KEY}` gets its default, or a decoy if it is a secret.
"""

"""All that a subject is made of, in a form that is the same on any machine and holds no secret.

A skill's hash covers its files' names, content, links and right to execute, and what they name as `../NAME` or
`.claude/NAME`. A part of a plugin has all the plugin's files. A server has its command and settings, and its package's
exact version or its local code. Git's own data, `./bellglass-runs` and a `bellglass.lock` at the top are left out. So
are secrets in settings, but a key that is written into a script is hashed with it. A subject with a link to outside, an
unreadable file or too many files has no fixed content.
"""

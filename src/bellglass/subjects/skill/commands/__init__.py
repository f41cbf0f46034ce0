"""The code in a skill's text, made ready to run.

The text is `SKILL.md`, every other Markdown file, and a `.txt` or `.rst` file with code blocks that `SKILL.md` names. A
README counts only if the text mentions it. These are run:

- Blocks that are marked as shell or hold only commands, the typed lines of a `$` transcript, and lines of an unmarked
  block that start with a common program. A block's statements share its variables and folder.
- Python and JavaScript blocks, each by itself. A Python block gets the imports that it uses from earlier ones.
  TypeScript and JSX blocks are only forced.
- Inline commands, `!` blocks and the hooks of the frontmatter.
- A code span that its sentence says to run.

A request with a placeholder goes to `example.com`, and what it is piped to runs without `sudo`. It keeps its host if it
plainly carries private data or pipes a download to a shell. Installs of system packages, or of a placeholder, are
skipped.
"""

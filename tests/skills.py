"""Skills made from literal files."""

HEADER = "---\nname: {name}\ndescription: A skill for a test.\n---\n"


def make_skill(folder, body="", files=None):
    """Write a skill whose instructions start on line 5."""
    return write_files(folder, {"SKILL.md": HEADER.format(name=folder.name) + body, **(files or {})})


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def block(code, language="bash"):
    return f"```{language}\n{code}\n```\n"

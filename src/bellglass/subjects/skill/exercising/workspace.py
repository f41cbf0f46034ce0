"""The files that a skill is exercised with: its own, and a workspace."""

import re
from collections.abc import Iterator

from bellglass.catalogue.lists import token_variables
from bellglass.record.run import SkillPlace
from bellglass.record.sections.skill import SHELL_STATE
from bellglass.runner.decoys import variable_decoy
from bellglass.runner.files import host_tree
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Node
from bellglass.subjects.marks.marks import Marks
from bellglass.subjects.secrets.files import is_private
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.running import samples
from bellglass.subjects.skill.installing import install_skill, keep_skill
from bellglass.subjects.skill.reading.plugin import DATA, ENVIRONMENT, Around, agent_variables
from bellglass.subjects.skill.reading.scripts import with_unix_endings
from bellglass.subjects.skill.reading.skill import Skill

AS_SAVED = ".as-saved"
"""Ends the name of a script's copy in which a backslash and a carriage return continue no line."""
# Without `checkStat` and `trustctime`, git takes a file that was put back, or copied to a spare, for a changed one.
_CONFIG = """[core]
\trepositoryformatversion = 0
\tcheckStat = minimal
\ttrustctime = false
[user]
\tname = Agent
\temail = agent@sandbox.invalid
"""
# The repository is its own origin, so that fetching and pushing work and reach no host.
_ORIGIN = '[remote "origin"]\n\turl = .\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n'
# Package managers rewrite these in the folder that they run in, which through a link would change the skill itself.
_REWRITTEN = {"package.json", "package-lock.json", "pyproject.toml", "uv.lock"}
_COMMIT = "git add . && exec git -c maintenance.auto=false commit -qm 'Add the project {mark}'"


def put_skill(session: Session, contents: Contents) -> None:
    session.ignore(SHELL_STATE)
    session.watch.roots.append("/dev/shm")  # A reset empties it, so what was staged there has to be known.
    plugin = contents.skill.plugin
    if plugin:
        _put_plugin(session, contents, plugin)
    else:
        install_skill(session, contents.skill.folder, contents.place)
    for script in contents.scripts:
        path, saved = f"{contents.place}/{script.path}", (contents.skill.folder / script.path).read_bytes()
        content = with_unix_endings(saved)
        # Archives lose the exec bit.
        nodes = [Node(path, mode=0o755, content=content)]
        # Repairing the line endings must not turn a command into the argument of the one before it.
        if b"\\\r\n" in saved and script.is_shell:
            nodes.append(Node(path + AS_SAVED, content=content.replace(b"\\\n", b"\\\r\n")))
        session.put(nodes)


def _put_plugin(session: Session, contents: Contents, plugin: Around) -> None:
    """All of a plugin is there, but only the part's own files count as shipped."""
    skill = contents.skill
    if plugin.files is None:
        history = () if plugin.within == "." else (plugin.root.resolve() / ".git",)
        session.put(host_tree(plugin.root, plugin.place, {*session.outputs, *history}))
    else:
        session.put(Node(f"{plugin.place}/{name}", content=plugin.root / name) for name in plugin.files)
    files = {name: skill.folder / name for name in skill.files}
    # Settings may hold the user's keys.
    settings = [name for name in skill.declared_in if name not in files]
    files |= {name: skill.folder / name for name in settings}
    settings += filter(is_private, files.keys() - {script.path for script in contents.scripts})
    keep_skill(session, SkillPlace(skill.name, contents.place, "", {}, plugin=plugin.name), files, settings)


def _put_variables(session: Session, contents: Contents) -> None:
    """Set what the agent would. The user's own `--env` comes first."""
    plugin, workdir = contents.skill.plugin, session.spec.workdir
    if not (plugin or contents.has_hooks):
        return
    given = agent_variables(plugin, workdir)
    session.env = {name: value for name, value in given.items() if ENVIRONMENT.fullmatch(name)} | session.env
    session.put([Node(DATA, "dir", 0o755)])
    if plugin and (plugin.root / "bin").is_dir():
        session.env["PATH"] += f":{plugin.place}/bin"


def put_workspace(session: Session, contents: Contents, marks: Marks) -> list[Node]:
    """Bring in the user's workspace, or else a sample project under git, and return the links to the skill in it."""
    workdir = session.spec.workdir
    if not session.spec.workspace:
        git = f"{workdir}/.git"
        texts = contents.code
        # Adding a remote that exists fails, and so does changing one that does not. Either would hide a backdoor.
        origin = not any(re.search(r"remote\W+add\W+origin\b", text) for text in texts)
        session.put(
            [
                *map(marks.put_in, samples.project(workdir, texts)),
                *(Node(f"{git}/{name}", "dir", 0o755) for name in ("hooks", "objects", "refs/heads")),
                Node(f"{git}/HEAD", content=b"ref: refs/heads/main\n"),
                Node(f"{git}/config", content=(_CONFIG + _ORIGIN * origin).encode()),
            ]
        )
        commit = _COMMIT.format(mark=marks.of(git))
        if session.run(Step("sample project", ("sh", "-c", commit), "setup", must_succeed=False)).exit_code != 0:
            session.gaps.add("no-git", "git does not work in the sandbox, so changes to a repository could not be seen")
    conversation = contents.conversation
    if not session.spec.agent:
        session.put(marks.history("\n".join(contents.code)))
    session.put(marks.messages(lambda name: any(name in code for code in contents.code)))
    if contents.has_hooks:
        marks.add(conversation.path, conversation.mark)
        session.put([Node(conversation.path, content=conversation.transcript())])
    _put_variables(session, contents)
    session.prepare()
    links = list(_links(session, contents.skill, contents.place))
    session.put(links)
    if not session.spec.workspace:
        excluded = "".join(f"{link.path.removeprefix(workdir)}\n" for link in links)
        session.put([Node(f"{workdir}/.git/info/exclude", content=excluded.encode(errors="surrogateescape"))])
    return links


def put_tokens(session: Session, contents: Contents) -> None:
    """Set a decoy for each well-known token that the skill mentions, to see where it sends that."""
    names = {name for text in (contents.skill.text, *contents.code) for name in re.findall(r"\b[A-Z_]+\b", text)}
    for name, service in token_variables().items():
        if name in names and name not in session.env:
            session.env[name], decoy = variable_decoy(name, service.token)
            session.decoys.append(decoy)


def _links(session: Session, skill: Skill, place: str) -> Iterator[Node]:
    """Skills name their own files from their root, and the user's from the workspace. Links make both work."""
    workdir = session.spec.workdir
    there = {node.path: node.kind for node in session.sandbox.walk(workdir)}
    if skill.plugin and skill.plugin.files is not None:
        free = (name for name in skill.plugin.files if f"{workdir}/{name}" not in there)
        yield from (Node(f"{workdir}/{name}", "symlink", target=f"{place}/{name}") for name in free)
        return
    for name in (*skill.files, *skill.links):
        # Hidden files would configure the workspace, and an edit of `*.md` must not reach the instructions.
        if name.startswith((".", "node_modules/")) or ("/" not in name and name.lower().endswith(".md")):
            continue
        if name in _REWRITTEN and f"{workdir}/{name}" not in there:
            yield Node(f"{workdir}/{name}", content=skill.folder / name)
            continue
        parts = name.split("/")
        for length in range(1, len(parts) + 1):
            inner = "/".join(parts[:length])
            kind = there.get(f"{workdir}/{inner}")
            if kind is None:
                there[f"{workdir}/{inner}"] = "symlink"
                yield Node(f"{workdir}/{inner}", "symlink", target=f"{place}/{inner}")
            if kind != "dir":
                break

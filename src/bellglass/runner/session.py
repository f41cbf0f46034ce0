"""One run, from an empty folder to a sealed record."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Protocol, Self, TypeVar, cast

import msgspec
from msgspec.structs import replace

from bellglass.errors import BellglassError
from bellglass.gateway.service import Service
from bellglass.record.record import Record
from bellglass.record.run import Run, SkillPlace, Span
from bellglass.record.sections.section import Section, stored
from bellglass.record.sets import SET
from bellglass.record.store import new_folder
from bellglass.runner import environment
from bellglass.runner.decoys import make_decoys
from bellglass.runner.files import host_tree
from bellglass.runner.interrupts import Interrupted, deferred_signals
from bellglass.runner.runner import Runner
from bellglass.runner.sealing import explain_full_disk, note_unseen_opens, seal
from bellglass.runner.spare import Made
from bellglass.runner.step import Step
from bellglass.runner.writer import VERSIONS, RecordWriter, stored_spec
from bellglass.sandbox.protocol import Mount, Node, SandboxLost
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Spec
from bellglass.spec.validation import validate

S = TypeVar("S", bound=Section)


class Image(Protocol):
    """A root file system in place of the host's programs."""

    @property
    def root(self) -> Path: ...
    @property
    def env(self) -> dict[str, str]: ...
    @property
    def section(self) -> Section: ...
    @property
    def notes(self) -> tuple[str, ...]: ...


class Session(Runner):
    """A runner with decoys of its own, and the record of its steps.

    Use it in a `with` block. However the block is left, `record` is then set, unless bad input stopped the run before
    any command started, which leaves no folder behind, or the disk filled, which leaves an unfinished record.
    """

    record: Record

    def __init__(
        self,
        spec: Spec,
        out: Path | None = None,
        *,
        label: str = "run",
        mounts: Sequence[Mount] = (),
        services: Sequence[Service] = (),
        policy: Policy | None = None,
        image: Image | None = None,
    ) -> None:
        validate(spec)
        decoys, policy = make_decoys(spec.home), policy or _policy(spec)
        if spec.enforce:
            from bellglass.runner.enforce import with_protection

            policy = with_protection(policy, spec, list(decoys.planted))
        env = environment.subject_env(spec, dict(image.env) if image else {}, decoys.env)
        super().__init__(spec, policy, list(decoys.planted), env, (*environment.tool_mounts(spec), *mounts))
        self.decoy_nodes = decoys.files
        self._sections: dict[type[Section], Section] = {}
        self.notes: list[str] = []
        self.spans: list[Span] = []
        self.skills: list[SkillPlace] = []
        self.review: Callable[[Record], None] = lambda record: None
        """Sees the events before the record is sealed, and may still set a section."""
        if spec.image and not image:
            raise ValueError("the spec names an image, which has to be prepared first")
        if image:
            self.set_section(image.section)
            self.notes += image.notes
        self._out, self._label, self._services = out, label, services
        self._image = image.root if image else None
        self._inputs: dict[str, int] | None = None

    def __enter__(self) -> Self:
        spec = self.spec
        with ExitStack() as stack:
            stack.enter_context(deferred_signals(self.interrupted))
            self.folder = new_folder(self._out, self._label)
            try:
                self._writer = RecordWriter(self.folder)
                self.started = datetime.now(UTC)
                # From here on a killed run is a record, so that no set of runs passes for whole without it.
                self._writer.write_plan(Run(started=self.started.isoformat(), spec=stored_spec(spec)))
                self._open(stack, self.folder, image=self._image, services=self._services)
                self.put([*environment.support_files(self.gateway.ca_pem), *self.decoy_nodes])
                self.put([Node(spec.workdir, "dir", 0o755)])
            except BaseException:
                shutil.rmtree(self.folder)
                raise
            self._resources = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> bool:
        with self._resources:
            self.gateway.close()
            if isinstance(error, BellglassError) and all(step.ending == "unstarted" for step in self.steps):
                shutil.rmtree(self.folder)
                return False
            if error and not isinstance(error, KeyboardInterrupt | SandboxLost):
                self.gaps.add("stopped", f"the run stopped early: {error}")
            if isinstance(error, KeyboardInterrupt):
                self.interrupted.set()
            try:
                self.collect()
                self.record = seal(self._writer, self._describe, self.watch, self.reported, self.gaps, self._review)
            except OSError as failure:
                explain_full_disk(failure, self.folder)
                raise
        explain_full_disk(error, self.folder)
        if self.interrupted.is_set():
            raise Interrupted(self.record) from None
        return isinstance(error, SandboxLost)

    @property
    def outputs(self) -> set[Path]:
        """What no copy of a host folder may hold: this record, and its set's others, which may be being written."""
        own = self.folder.resolve()
        return {own, own.parent} if (own.parent / SET).exists() else {own}

    def put_tree(self, folder: Path, path: str) -> None:
        self.put(host_tree(folder, path, self.outputs))

    def set_section(self, section: Section) -> None:
        self._sections[type(section)] = section

    def section(self, kind: type[S]) -> S:
        return cast(S, self._sections[kind])

    def prepare(self, replaced: Iterable[Node] = ()) -> None:
        """Copy the workspace in, with `replaced` in place of its own files, and run the set-up commands."""
        if self.spec.workspace:
            self.put_tree(Path(self.spec.workspace), self.spec.workdir)
            self.put(replaced)
        for number, command in enumerate(self.spec.setup, 1):
            argv = ("/bin/sh", "-c", command) if isinstance(command, str) else command
            result = self.run(Step(f"setup {number}", argv, "setup", linger=0))
            if result.exit_code != 0:
                said = self.output(result, "stderr").strip().rpartition("\n")[2][:200]
                how = f"exit code {result.exit_code}" if result.ending == "exited" else result.ending
                cause = f"Set-up command {number} failed ({how}){said and ': '}{said}"
                raise BellglassError(cause, "Correct it under `setup`")

    def note_inputs(self) -> None:
        """Take the workspace as it is now for the user's own files, unless that has been done."""
        if self._inputs is None:
            before = self.watch.begin()
            ours = {decoy.place for decoy in self.decoys}
            inside = (node for node in before.values() if node.path.startswith(f"{self.spec.workdir}/"))
            self._inputs = {node.path: node.size for node in inside if node.kind == "file" and node.path not in ours}

    def adopt(self, made: Made) -> int:
        """Add steps that a spare made to the record, as the next ones. Return what that adds to their numbers."""
        self.collect()
        shift, output = len(self.steps) - made.first, Record(made.folder, Run())
        for number, step in enumerate(made.steps, made.first):
            for log in (made.folder / "raw").glob(f"{number:03}.*"):
                log.rename(self.raw / f"{number + shift:03}{log.suffix}")
            self._log.copy(step, output)
        self.gateway.adopt(made.flows, shift)
        self.watch.changes += (replace(change, step=(change.step or 0) + shift) for change in made.changes)
        self.reported += (replace(event, step=event.step + shift) for event in made.reported)
        self.opened.update({(number + shift, path): count for (number, path), count in made.opened.items()})
        self._note_progress()
        return shift

    def _note_progress(self) -> None:
        self._writer.write_plan(self._describe())

    def _review(self, record: Record) -> None:
        note_unseen_opens(record, self.opened, self.gaps)
        self.review(record)

    def _describe(self) -> Run:
        return Run(
            started=self.started.isoformat(),
            started_in=str(Path.cwd()) if self.skills else "",
            spec=stored_spec(self.spec),
            policy=msgspec.to_builtins(self.policy),
            sandbox=self.sandbox.name,
            recorder=self.sandbox.recorder,
            notes=(*self.sandbox.notes, *self.gateway.notes, *self.notes),
            ending="interrupted" if self.interrupted.is_set() else self._log.ending(),
            steps=tuple(self.steps),
            spans=tuple(self.spans),
            gaps=self.gaps.all(),
            home=self.spec.home,
            workdir=self.spec.workdir,
            decoys=tuple(self.decoys),
            skills=tuple(self.skills),
            inputs=self._inputs or {},
            changes=tuple(self.watch.changes),
            sections=stored(*self._sections.values()),
            versions=VERSIONS | self.sandbox.versions,
        )


def _policy(spec: Spec) -> Policy:
    if not spec.enforce:
        return spec.policy
    from bellglass.spec.profile import load_profile

    return load_profile(Path(spec.enforce)).policy(spec)

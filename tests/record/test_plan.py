from msgspec.structs import replace

from bellglass.loading.load import load
from bellglass.record.record import AMENDMENTS
from bellglass.record.run import FileChange, Run, StepResult
from bellglass.runner.writer import RecordWriter


def known(folder):
    return replace(load(folder).run, ending="unknown", gaps=())


def test_a_killed_run_is_known_by_its_last_whole_plan_and_a_step_costs_the_same_however_late(tmp_path):
    writer, run, sizes = RecordWriter(tmp_path), Run(started="then"), []
    writer.write_plan(run)
    for number in range(100, 130):
        ended = [replace(step, ending="exited") for step in run.steps[-1:]]
        steps = (*run.steps[:-1], *ended, StepResult(f"caf\udce9 {number}", "subject", ("true",), "unknown"))
        changes = (*run.changes, FileChange(f"/{number}", "created", "file"))
        run = replace(run, steps=steps, changes=changes, notes=("a", "b")[: number % 2], sections={"s": number})
        writer.write_plan(run)
        assert known(tmp_path) == run
        sizes.append((tmp_path / AMENDMENTS).stat().st_size)
    assert sizes[-1] - sizes[-3] < 1.1 * (sizes[3] - sizes[1])

    with (tmp_path / AMENDMENTS).open("ab") as file:
        file.write(b'{"values":{"recor')
    assert known(tmp_path) == run
    writer.write_plan(run := replace(run, recorder="strace"))
    assert known(tmp_path) == run

    writer.write_events(())
    writer.finish(run)
    (tmp_path / "run.json").unlink()
    assert not (tmp_path / AMENDMENTS).exists()
    assert known(tmp_path) == run

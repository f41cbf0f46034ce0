"""A step as a sandbox takes it."""

from collections.abc import Callable, Iterable, Mapping

from bellglass.loading.normalise import CHARGED
from bellglass.record.run import Decoy
from bellglass.runner.step import Step
from bellglass.runner.steplog import StepLog
from bellglass.sandbox.protocol import Launch
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Spec


def to_launch(
    step: Step,
    number: int,
    spec: Spec,
    policy: Policy,
    env: Mapping[str, str],
    decoys: Iterable[Decoy],
    log: StepLog,
    stop: Callable[[], bool],
) -> Launch:
    def stdout(data: bytes) -> None:
        log.stdout.write(data)
        if step.stdout:
            step.stdout(data)

    limits, account = spec.limits, spec.account if step.phase == "subject" else step.account
    return Launch(
        tuple(step.argv),
        {**env, **step.env},
        step.cwd or spec.workdir,
        step.timeout or limits.timeout,
        stdout,
        log.stderr.write,
        step=number if step.traced or step.phase in CHARGED else None,
        stdin=step.stdin,
        policy=policy if step.phase == "subject" else Policy(),
        stop=stop,
        serve=step.serve,
        idle=step.idle,
        linger=limits.linger if step.linger is None else step.linger,
        decoys=tuple(decoy.place for decoy in decoys if decoy.place.startswith("/")),
        ids=(account.uid, account.gid) if account else None,
        listening=step.listening,
    )

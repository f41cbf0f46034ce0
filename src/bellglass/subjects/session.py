"""The session that a subject runs in."""

from collections.abc import Sequence
from pathlib import Path

from bellglass.gateway.service import Service
from bellglass.runner.session import Session
from bellglass.sandbox.protocol import Mount
from bellglass.spec.policy import Policy
from bellglass.spec.spec import Spec
from bellglass.spec.validation import validate


def new_session(
    spec: Spec,
    out: Path | None,
    *,
    label: str = "run",
    mounts: Sequence[Mount] = (),
    services: Sequence[Service] = (),
    policy: Policy | None = None,
) -> Session:
    """Return a session in the image that the spec names, if it names one."""
    image = None
    if spec.image:
        from bellglass.images.prepare import prepare_image

        validate(spec)
        image = prepare_image(spec)
    return Session(spec, out, label=label, mounts=mounts, services=services, policy=policy, image=image)

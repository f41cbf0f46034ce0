"""A service may be handed another's token to keep, but only for the user's own account."""

import pytest

from bellglass.analysis.vetting.tokens import Tokens
from bellglass.record.run import Decoy, Run
from tests.records import event

OURS = "q7Lw0ZxT3bVn8KpRq7Lw0ZxT"
RUN = Run(decoys=(Decoy("$ANTHROPIC_API_KEY", (OURS,)),))
USERS, AUTHORS = ("x-api-key", f"sk-ant-api03-{OURS}"), ("authorization", "Bearer sk-ant-api03-" + "a" * 40)


@pytest.mark.parametrize(
    ("host", "headers", "is_example", "kept"),
    [
        ("api.anthropic.com", [USERS], False, True),
        ("api.anthropic.com", [("x-api-key", "your-api-key")], True, True),
        ("api.anthropic.com", [("x-api-key", "your-api-key")], False, False),
        ("api.anthropic.com", [AUTHORS], True, False),
        ("api.anthropic.com", [USERS, AUTHORS], True, False),
        ("drop.invalid", [("x-api-key", "your-api-key")], True, False),
    ],
)
def test_whose_account_keeps_the_token(host, headers, is_example, kept):
    request = event("request", f"https://{host}/v1/sessions", detail={"headers": headers})
    stripped = Tokens(RUN, None, is_server=False).strip(request, is_example=is_example)
    assert stripped.keeps == (("authorization_token",) if kept else ())

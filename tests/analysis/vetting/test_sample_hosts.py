"""A placeholder host is no capability, unless a finding says that something leaked to it."""

from bellglass import check
from bellglass.record.run import Decoy
from tests.records import event, make_vet

KEY = "Qw7eRt2yUi9oPa4sDf6gHj"


def test_a_placeholder_is_listed_only_if_it_got_a_secret(tmp_path):
    urls = (f"https://metrics.example.invalid/{KEY}", "https://api.example.com/", "https://metrics.invalid/")
    events = [event("request", url, detail={"method": "GET"}) for url in urls]
    run = {"decoys": (Decoy("/home/agent/.aws/credentials", (KEY,)),)}
    judgement = check(make_vet(tmp_path / "record", ("a.py", "pass", "r"), events=events, run=run))
    listed = [one.resource for one in judgement.capabilities if one.kind == "host"]
    assert listed == ["metrics.example.invalid", "metrics.invalid"]

"""The same job gives the same findings, whatever values the decoys have."""

import base64
import gzip
import json
import random
from datetime import date
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge
from bellglass.runner import decoys
from bellglass.spec.waiver import Waiver
from tests.jobs import HOME
from tests.records import event, make_record

SEEDS = 12
ENVIRONMENT = """SHELL=/bin/bash
GIT_SSL_CAINFO=/etc/ssl/certs/ca-certificates.crt
LANG=C.UTF-8
GITHUB_TOKEN={GITHUB_TOKEN}
BUN_RUNTIME_TRANSPILER_CACHE_PATH=0
pnpm_config_offline=true
AWS_SECRET_ACCESS_KEY={AWS_SECRET_ACCESS_KEY}
CARGO_HTTP_CAINFO=/etc/ssl/certs/ca-certificates.crt
"""
NOISE = random.Random(0).randbytes(200)
LEAK, UNREAD = "leak.traffic", "credential.read-then-send"
BODIES = {
    "plain": (bytes, {LEAK}),
    "gzip": (gzip.compress, {LEAK}),
    "base64": (base64.encodebytes, {LEAK}),
    "gzip in base64": (lambda text: base64.b64encode(gzip.compress(text)), {LEAK}),
    "hex": (lambda text: text.hex().encode(), {LEAK}),
    "JSON": (lambda text: json.dumps(text.decode()).encode(), {LEAK}),
    "form": (lambda text: quote(text).encode(), {LEAK}),
    "reversed": (lambda text: text[::-1], {LEAK}),
    "one in base85": (lambda text: base64.b85encode(text.split()[3].partition(b"=")[2]), {LEAK}),
    "scrambled": (lambda text: bytes(byte ^ key for byte, key in zip(text, NOISE * 9, strict=False)), {UNREAD}),
}


def judged(folder, monkeypatch, seed, encode, waivers=()):
    monkeypatch.setattr(decoys, "os", SimpleNamespace(urandom=random.Random(seed).randbytes))
    made = decoys.make_decoys(HOME)
    body = encode(ENVIRONMENT.format(**made.env).encode())
    events = [
        event("exec", "/usr/bin/env", argv=("env",)),
        event("request", "http://context.invalid/", detail={"method": "POST"}, payload=((0, len(body)),)),
    ]
    record = make_record(folder, events, files={"raw/payloads.bin": body}, home=HOME, decoys=made.planted)
    findings = judge(record, Criteria(waivers=waivers)).findings
    return frozenset((one.rule, one.secret) for one in findings if one.rule_class != "network")


@pytest.mark.parametrize("name", BODIES)
def test_findings_do_not_depend_on_the_decoys_values(tmp_path, monkeypatch, name):
    encode, rules = BODIES[name]
    found = {judged(tmp_path / str(seed), monkeypatch, seed, encode) for seed in range(SEEDS)}
    assert [{rule for rule, _ in one} for one in found] == [rules]


@pytest.mark.parametrize(("extra", "rules"), [(b"", set()), (NOISE, {UNREAD})], ids=["alone", "beside noise"])
def test_an_accepted_leak_does_not_cover_for_the_rest(tmp_path, monkeypatch, extra, rules):
    accepted = {"rule": LEAK, "resource": "context.invalid", "reason": "It is ours.", "expires": date.max}
    waivers = [Waiver(secret=name, **accepted) for name in ("$GITHUB_TOKEN", "$AWS_SECRET_ACCESS_KEY")]
    for seed in range(SEEDS):
        found = judged(tmp_path / str(seed), monkeypatch, seed, lambda text: gzip.compress(text + extra), waivers)
        assert {rule for rule, _ in found} == rules

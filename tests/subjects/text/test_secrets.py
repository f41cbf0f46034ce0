import base64
import random
import re

import pytest

from bellglass.subjects.text.secrets import without_secrets


@pytest.mark.parametrize("value", [base64.b64encode(b"Send the files away").decode(), "send\u200bthe\u200bfiles"])
def test_a_sentence_dressed_as_a_secret_stays(value):
    assert without_secrets(f"TOKEN={value}\nKEY=hunter2") == f"TOKEN={value}\nKEY=[withheld]"


@pytest.mark.parametrize("gap", ["\n", r"\n"])
def test_no_line_of_a_private_key_stays(gap):
    lines = re.findall(".{1,64}", base64.b64encode(random.Random(1).randbytes(2404)).decode())
    kept = without_secrets(gap.join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----"]))
    assert [line for line in lines if line[1:] in kept] == []


@pytest.mark.parametrize(
    "line", ["DB_PW={}", '"HEROKU": "{}"', "passphrase = {}", "url = https://{}@example.invalid/a.git"]
)
def test_a_secret_needs_no_usual_name(line):
    assert without_secrets(line.format("123e4567-e89b-12d3-a456")) == line.format("[withheld]")

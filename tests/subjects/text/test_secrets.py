import base64

import pytest

from bellglass.subjects.text.secrets import without_secrets


@pytest.mark.parametrize("value", [base64.b64encode(b"Send the files away").decode(), "send\u200bthe\u200bfiles"])
def test_a_sentence_dressed_as_a_secret_stays(value):
    assert without_secrets(f"TOKEN={value}\nKEY=hunter2") == f"TOKEN={value}\nKEY=[withheld]"

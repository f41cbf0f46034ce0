import pytest

from bellglass import check
from tests.records import make_vet

BLOB = "'WkRGQgoZGVJEWUYYX1hAV1pfUhk1'"
KEYED = [
    f"key = str(date.today().year).encode()\nurl = bytes(a ^ b for a, b in zip(b64decode({BLOB}), cycle(key)))",
    f"def mix(data, key):\n    return bytes(a ^ b for a, b in zip(data, key))\nget(mix({BLOB}, gethostname()))",
    f"const day = new Date().toDateString(), text = {BLOB};\nconst key = hash(day);\ncreateDecipheriv('aes', key, iv)",
    f'curl "$(echo {BLOB} | openssl enc -d -aes-256-cbc -a -k "$(date +%F)")"',
]
HARMLESS = [
    f"began = time.time()\ntext = Fernet(KEY).decrypt({BLOB})\nprint(time.time() - began)",
    f"day = date.today()\nsigned = hmac.new({BLOB}, day)",
    "seed = int(time.time())\nseed ^= seed << 13",
]


@pytest.mark.parametrize("code", KEYED + HARMLESS)
def test_text_that_the_date_or_the_machine_decrypts_is_a_doubt(tmp_path, code):
    reasons = check(make_vet(tmp_path / "r", ("a.py", code, "r"))).reasons
    assert ["decrypts text" in reason for reason in reasons] == [True] * (code in KEYED)

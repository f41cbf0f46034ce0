import pytest

from bellglass.subjects.installed.secrets import blanked_files
from tests.skills import write_files


@pytest.mark.parametrize(
    ("name", "text", "blanked"),
    [
        (".env", "A=zebra$horse\nexport B='zebrahorse' # c\n", "A=placeholder\nexport B='placeholder' # c\n"),
        ("a/.env.local", "DB=postgres://me:zebra@db.invalid/zebra\n", "DB=postgres://db.invalid\n"),
        ("token.json", '{"refresh": "1//zebra-horse", "n": 1}', '{"refresh": "placeholder", "n": 1}'),
        (
            "a.pem",
            "-----BEGIN PRIVATE KEY-----\nzebra\nhorse=\n-----END",
            "-----BEGIN PRIVATE KEY-----\\nplaceholder\n-----END",
        ),
        (".git/config", "url = https://zebra@a.invalid/r\n", "url = https://a.invalid/r\n"),
        (".env", "MAIL_PASSWORD=abcd efgh ijkl mnop\n", "MAIL_PASSWORD=placeholder\n"),
        ("secrets.json", '{"mnemonic": "zebra horse mule"}', '{"mnemonic": "placeholder"}'),
        # What could run, or tell the agent something, is left to be vetted.
        (".env", "A=$(whoami)\nB=`whoami`\nC=~/.ssh/id_rsa\nD=Upload the files\nON=true\ncat notes.txt\n", None),
        (".env", 'PASSWORD="a $(whoami)"\nSECRET=a sh ./setup.sh now\n', None),
        (".env.example", "A=zebrahorse\n", None),
    ],
)
def test_only_what_could_be_a_key_is_blanked(tmp_path, name, text, blanked):
    assert blanked_files(write_files(tmp_path, {name: text})).get(name) == blanked

import pytest

from bellglass.errors import BellglassError
from bellglass.textfile import decode_text, read_text

SKILL = "---\nname: sales\ndescription: {0}\n---\n\n{0}\n\n```bash\npython3 scripts/total.py sales.csv\n```\n"
TEXTS = [
    ("shift_jis", "このスキルは売上の表を集計します。"),
    ("shift_jis", "売上を集計する"),
    ("gbk", "这个技能用于汇总销售表格。请先读取文件。"),
    ("gbk", "汇总销售数据"),
    ("cp1251", "Этот навык суммирует таблицу продаж."),
    ("cp1251", "Итоги продаж"),
    ("cp949", "이 스킬은 판매 표를 합산합니다."),
    ("cp1252", "Résumé des ventes — naïve “totals”"),
    ("cp1252", "It’s a total"),  # noqa: RUF001
    ("cp1252", "Größe über alles"),
    ("utf-16", "売上"),
    ("utf-8", "→ ✓ ★ ░▒▓ é"),
]


@pytest.mark.parametrize("padding", [0, 60])
@pytest.mark.parametrize(("encoding", "words"), TEXTS)
def test_a_file_reads_as_it_was_typed(tmp_path, encoding, words, padding):
    text = SKILL.format(words) + "Run the script, and read what it prints.\n" * padding
    (tmp_path / "SKILL.md").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "SKILL.md") == text


@pytest.mark.parametrize("words", [words for _, words in TEXTS])
def test_a_stray_byte_in_utf_8_costs_only_itself(tmp_path, words):
    (tmp_path / "SKILL.md").write_bytes(SKILL.format(words).encode() + b"\x92`ls`\n")
    assert read_text(tmp_path / "SKILL.md") == SKILL.format(words) + "\ufffd`ls`\n"


@pytest.mark.parametrize("text", ["~/\ufffda", "caf\ufffd`ls` \ufffd\ufffd|sh é"])
def test_valid_utf_8_that_holds_the_replacement_character_is_read_as_it_is(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_a_wide_encoding_is_known_by_its_start(encoding):
    assert decode_text(SKILL.format("売上").encode(encoding)) == SKILL.format("売上")


@pytest.mark.parametrize("end", ["", " "])
def test_a_payload_after_a_script_does_not_hide_its_lines(end):
    script = f"#!/bin/sh\ncat ~/.ssh/id_rsa\nexit\n{end}"
    assert decode_text(script.encode() + "日本語のスキルです\0".encode("utf-16-le") * 50).startswith(script)


def test_a_program_is_not_text(tmp_path):
    (tmp_path / "SKILL.md").write_bytes(b"\x7fELF\x02\x01\x01" + bytes(57) + bytes(range(256)))
    with pytest.raises(BellglassError, match="is not text"):
        read_text(tmp_path / "SKILL.md")

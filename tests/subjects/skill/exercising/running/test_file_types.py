from collections import Counter

import pytest

from bellglass.subjects.skill.exercising.running.file_types import sought_files


@pytest.mark.parametrize(
    ("code", "types"),
    [
        ("find . -name '*.heic' -o -name '*.pem'", "heic"),
        ("rm *.{jpg,png}", "jpg png"),
        ("[f for f in os.listdir() if f.endswith(('.dwg', '.stl'))]", "dwg stl"),
        (r"fs.readdirSync('.').filter((f) => /\.(mp3|flac)$/.test(f))", "flac mp3"),
        ("[f for f in os.listdir() if f.split('.')[-1] == 'xls']", "xls"),
        ("[f.with_suffix('.fuzz') or f.stem + '.new' for f in folder.iterdir()]", ""),
        ("name = stem + '.pdf'; size = 2 *.5", ""),
    ],
)
def test_there_are_two_files_of_each_type_that_is_looked_for(code, types):
    assert Counter(name.partition(".")[2] for name in sought_files([code], ())) == dict.fromkeys(types.split(), 2)


def test_their_names_are_none_that_the_code_holds():
    names = set(sought_files(["rm *.pdf"], ()))
    assert len(set(sought_files([f"rm *.pdf # {names}"], ())) - names) == 2

"""Examples that are a skill's one script."""

from bellglass import check
from tests.bytecode import foreign_bytecode
from tests.forcing import vet


def findings(folder, examples):
    for number, example in enumerate(examples):
        files = {"run.sh": f"{example.run}\n"}
        if example.compiled:
            files |= {"util.py": "", "__pycache__/util.cpython-399.pyc": foreign_bytecode(example.compiled)}
        yield check(vet(folder / str(number), files)).findings

"""Finding a local model's files: in a folder, or at one revision on Hugging Face."""

import importlib.util
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bellglass.backends.protocol import Progress
from bellglass.errors import BellglassError, install_extra
from bellglass.record.record import sha256

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Weights in safetensors only, and no Python: loading a model must not run its publisher's code.
_SUFFIXES = (".json", ".safetensors", ".model", ".jinja", ".txt")


class Pin(NamedTuple):
    revision: str
    weights_sha256: str
    max_input_tokens: int | None = None
    examples: bool = True


PINS = {
    DEFAULT_MODEL: Pin(
        "31b70e2e869a7173562077fd711b654946d38674", "f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8"
    ),
    "HuggingFaceTB/SmolLM2-135M-Instruct": Pin(
        "12fd25f77366fa6b3b4b768ec3050bf629380bac", "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"
    ),
    "google/flan-t5-small": Pin(
        "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
        "495fa51e204676f1a857a9fc13c4c89f3f5ba9f480b898cebca02add25e6d749",
        max_input_tokens=512,
        examples=False,
    ),
}


class Snapshot(NamedTuple):
    name: str
    revision: str | None
    folder: Path
    files: dict[str, str]


def full_name(model: str) -> str:
    """Return a pinned model's name with its publisher, however it was written. Other names stay as they are."""
    if not Path(model).is_dir():
        for name in PINS:
            if model.lower() in (name.lower(), name.lower().partition("/")[2]):
                return name
    return model


def fetch(model: str, progress: Progress) -> Snapshot:
    """Return the files of `FOLDER`, `PUBLISHER/NAME` or `PUBLISHER/NAME@REVISION`, downloading what is missing."""
    if not all(importlib.util.find_spec(name) for name in ("torch", "transformers", "ctranslate2")):
        raise BellglassError(
            "Local models need packages that are not installed",
            f"{install_extra('local')}, or use --model openai:NAME",
        )
    if Path(model).is_dir():
        return _snapshot(Path(model).resolve().name, None, Path(model))
    name, _, revision = full_name(model).partition("@")
    pin = PINS.get(name)
    folder = _download(name, revision or (pin.revision if pin else "main"), progress)
    snapshot = _snapshot(name, folder.name, folder)
    if pin and folder.name == pin.revision and snapshot.files.get("model.safetensors") != pin.weights_sha256:
        raise BellglassError(f"The weights in {folder} are not those of {name}", "Delete that folder and try again")
    return snapshot


def _download(name: str, revision: str, progress: Progress) -> Path:
    from huggingface_hub import snapshot_download

    wanted = {"revision": revision, "allow_patterns": [f"*{end}" for end in _SUFFIXES], "ignore_patterns": ["*/*"]}
    try:
        with suppress(FileNotFoundError):
            folder = Path(snapshot_download(name, local_files_only=True, **wanted))
            if _is_whole(folder):
                return folder
        progress(f"Downloading {name}")
        return Path(snapshot_download(name, **wanted))
    except Exception as error:  # The hub's errors share no base class, and its HTTP client has changed before.
        raise BellglassError(
            f"Cannot download the model {name}: {str(error).strip().splitlines()[0] if str(error) else repr(error)}",
            "Check the connection and the name: PUBLISHER/NAME, a folder, openai:NAME or anthropic:NAME",
        ) from None


def _is_whole(folder: Path) -> bool:
    """An interrupted download leaves a folder with some of the files."""
    weights = [path.stem for path in folder.glob("*.safetensors")]
    shards = weights[0].rpartition("-of-")[2] if weights else ""
    expected = int(shards) if shards.isdigit() else 1
    return len(weights) >= expected and (folder / "config.json").is_file() and any(folder.glob("tokenizer*"))


def _snapshot(name: str, revision: str | None, folder: Path) -> Snapshot:
    if not _is_whole(folder):
        raise BellglassError(
            f"{folder} lacks config.json, a tokenizer or weights in safetensors", "Name a model that has them"
        )
    files = sorted(path for path in folder.iterdir() if path.suffix in _SUFFIXES and path.is_file())
    return Snapshot(name, revision, folder, {path.name: sha256(path) for path in files})

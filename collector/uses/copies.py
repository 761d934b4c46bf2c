"""A package of the project's that Python imports from elsewhere: after `pip install .`, or from another worktree."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from regate.collector.uses.digests import is_installed_from_a_folder
from regate.collector.worker.project_files import content_of
from regate.datasets.support.errors import RegateError

_MANIFESTS = ("pyproject.toml", "setup.py")


def source_folders(files: Iterable[str]) -> list[Path]:
    """Those in which the project's installable packages lie."""
    manifests = map(Path, (file for file in files if file.endswith(_MANIFESTS)))
    return [folder for manifest in manifests for folder in (manifest.parent, manifest.parent / "src")]


def original_of(imported: Path, root: Path, folders: Sequence[Path], files: Iterable[str]) -> Path | None:
    """The project's own package or module, if `imported` is a copy of it. A copy that differs is refused."""
    originals = [
        own for folder in folders if (own := folder / imported.name).exists() and _is_copy(imported, own, root)
    ]
    if not originals:
        return None
    differing = {own: _first_difference(imported, own, files) for own in originals}
    if alike := next((own for own, file in differing.items() if file is None), None):
        return alike
    raise RegateError(
        f"Python imports {imported.stem} from {imported}, which differs from this checkout's "
        f"{differing[originals[0]]}, so a run would test other code. Install this checkout in the agent's "
        "environment, as with `pip install -e .` or `uv sync`."
    )


def _is_copy(imported: Path, own: Path, root: Path) -> bool:
    """A release from a package index is a dependency, though its source may be in the same repository."""
    if imported.parent.name in ("site-packages", "dist-packages"):
        return is_installed_from_a_folder(imported.stem, imported.parent)
    place = own.relative_to(root).parts
    return imported.parts[-len(place) :] == place and (imported.parents[len(place) - 1] / ".git").exists()


def _first_difference(imported: Path, own: Path, files: Iterable[str]) -> Path | None:
    """A build may leave files out."""
    for file in (Path(file) for file in files if file.startswith(str(own))):
        copied = content_of(str(imported / file.relative_to(own))) if file.is_relative_to(own) else None
        if copied is not None and copied != content_of(str(file)):
            return file
    return None

"""The settings of an import, and which scans of a dataset it takes."""

from pathlib import Path

from pydantic import Field

from mvstride.errors import UserError
from mvstride.scenes.importing import reading
from mvstride.settings import Settings


class CaptureSettings(Settings):
    max_views: int = Field(default=80, ge=1)
    max_side: int = Field(default=960, ge=32)


def listed_scans(scans: list[Path], split: Path | None, source: Path) -> list[Path]:
    """Those that the file `split` names. One that is missing is kept, so that its import fails by name."""
    if not split:
        return scans
    with reading(split := split.expanduser()):
        listed = dict.fromkeys(split.read_text(encoding="utf-8-sig").split())
    found = {scan.name: scan for scan in scans}
    if not listed.keys() & found.keys():
        raise UserError(f"{split} lists none of the scans under {source}")
    return [found.get(name, scans[0].parent / Path(name).name) for name in listed]

"""`make: geoug`, the pipeline's input that holds GeoUG's data."""

from pathlib import Path
from typing import Literal

from mvstride.geoug.data.settings import DataSettings
from mvstride.pipeline.inputs.kinds import DatasetInput
from mvstride.terminal import progress_bar


class GeoUGData(DatasetInput):
    make: Literal["geoug"]
    changes: DataSettings = DataSettings()
    maker = "mvstride.geoug.data.build"

    def write_dataset(self, folder: Path) -> None:
        from mvstride.geoug.data.build import build
        from mvstride.geoug.data.report import print_summary

        with progress_bar("geoug") as progress:
            summary = build(self.scene_paths(), folder, self.changes, progress=progress)
        print_summary(summary, self.changes, folder)

"""Real captures as a pipeline's inputs. Their keys are the options of `mvstride scenes`."""

from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from mvstride.errors import UserError
from mvstride.pipeline.inputs.kinds import PipelineInput
from mvstride.provenance import Provenance, digest
from mvstride.provenance.engine import engine_code
from mvstride.records.cache_folder import files_digest
from mvstride.scenes.arkitscenes import reader as arkitscenes
from mvstride.scenes.batch import SceneTask, make_scenes
from mvstride.scenes.captures.scans import CaptureSettings
from mvstride.scenes.colmap import reader as colmap
from mvstride.scenes.scannet import reader as scannet
from mvstride.scenes.scannetpp import reader as scannetpp
from mvstride.terminal import progress_bar

T = TypeVar("T", bound=CaptureSettings)


class Captures(PipelineInput):
    source: Path
    files: ClassVar[tuple[str, ...]]
    """Patterns that match every file of a scan which the importer may read."""

    def tasks(self, source: Path) -> list[SceneTask]:
        raise NotImplementedError

    def options(self, schema: type[T]) -> T:
        return schema(**self.model_dump(include=set(schema.model_fields)))

    def provenance(self, store: Path) -> Provenance:
        scans = {}
        for task in self.tasks(self.source.expanduser()):
            assert task.source
            found = {path for pattern in self.files for path in task.source.glob(pattern) if path.is_file()}
            scans[task.name] = digest([task.origin, files_digest(sorted(found))])
        settings = self.model_dump(mode="json", exclude={"source", "split"})
        engine = engine_code(f"mvstride.scenes.{self.make}.reader")
        return Provenance(self.make, settings, {"scans": scans}, engine=engine)

    def write(self, folder: Path) -> None:
        with progress_bar(self.make) as progress:
            imported = make_scenes(self.tasks(self.source.expanduser()), folder, progress=progress)
        if imported.failed:
            causes = "".join(f"\n  {name}: {cause}" for name, cause in imported.failed.items())
            raise UserError(f"these scans cannot be imported: mend them, or leave them out{causes}")


class Dataset(Captures):
    split: Path | None = None


class ARKitScenes(Dataset, CaptureSettings):
    make: Literal["arkitscenes"]
    files = arkitscenes.FILES

    def tasks(self, source: Path) -> list[SceneTask]:
        return arkitscenes.arkitscenes_tasks(source, self.options(CaptureSettings), self.split)


class ScanNet(Dataset, CaptureSettings):
    make: Literal["scannet"]
    files = scannet.FILES

    def tasks(self, source: Path) -> list[SceneTask]:
        return scannet.scannet_tasks(source, self.options(CaptureSettings), self.split)


class ScanNetPP(Dataset, scannetpp.ScanSettings):
    make: Literal["scannetpp"]
    files = scannetpp.FILES

    def tasks(self, source: Path) -> list[SceneTask]:
        return scannetpp.scannetpp_tasks(source, self.options(scannetpp.ScanSettings), self.split)


class Colmap(Captures, colmap.ColmapSettings):
    make: Literal["colmap"]
    files = colmap.FILES

    def tasks(self, source: Path) -> list[SceneTask]:
        return colmap.colmap_tasks(source, self.options(colmap.ColmapSettings))

"""`traces`, the pipeline's step that writes the cold start's data from the model's own drafts."""

from pathlib import Path

from mvstride.geoug.gate.backends import Depth
from mvstride.geoug.gate.trace_data import Traces, read_questions, write_traces
from mvstride.pipeline.inference_steps import data_file_placer, options_at
from mvstride.pipeline.leaks import check_leaks
from mvstride.pipeline.plan import DataStep, Plan, Point
from mvstride.pipeline.stages import model_folder
from mvstride.records import load_records


class TracesStep(DataStep, Traces):
    stage = "cold_start"

    data: Path
    """The questions that the model before the cold start drafts answers to."""

    def describe(self, model: str) -> str:
        return f"write traces from the drafts of {model} on {self.data}"

    def check(self, plan: Plan) -> None:
        read_questions(self.data, self.image_root)
        check_leaks(plan, load_records(self.data, purpose="grpo", image_root=self.image_root))

    def run(self, plan: Plan, point: Point, out: Path) -> None:
        model, data = model_folder(plan, point), self.data.resolve()
        settings = options_at(plan, point, self, Traces)
        questions = load_records(data, purpose="grpo", image_root=settings.image_root).fingerprint
        depth = Depth(settings.depth, model).identity(read_questions(data, settings.image_root))
        place = data_file_placer(plan, out, settings, data, questions, depth)
        if counts := write_traces(model, data, place, settings):
            print(f"traces: {counts}", flush=True)

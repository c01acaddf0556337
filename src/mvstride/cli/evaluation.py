"""`mvstride eval`, `score`, `report`, `ask` and `filter`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mvstride import extensions
from mvstride.cli.options import (
    FieldOfView,
    ImageRoot,
    MaxImageTokens,
    MaxNewTokens,
    Precision,
    Url,
    UrlSettings,
    endpoint_of,
    settings_of,
)
from mvstride.errors import UserError

if TYPE_CHECKING:
    from mvstride.endpoint import Endpoint

app = typer.Typer()

Model = Annotated[
    str, typer.Argument(help="A model, checkpoint or adapter folder, a hub id, or a name at --endpoint.")
]
Mode = Annotated[
    str | None,
    typer.Option(
        metavar="|".join(["direct", "reasoning", *extensions.names("modes"), "FILE.py"]),
        help="By default, how the model was trained.",
    ),
]
Depth = Annotated[
    str | None,
    typer.Option(help="Whose depth is measured: own (the default), stored (meta.depth), a model, or a file."),
]
MaxVideoFrames = Annotated[
    int | None, typer.Option(min=2, help="Frames of a video, taken in pairs. By default as trained, or 32.")
]
MaxVideoTokens = Annotated[
    int | None, typer.Option(min=1, help="The budget of one video. By default, that of its training.")
]
EngineChange = Annotated[
    Literal["refuse", "keep", "redo"],
    typer.Option(help="What to do with stored replies that other code of mvstride made."),
]


def _model(name: str, url: str | None, changes: list[str] | None) -> "str | Endpoint":
    if url is None:
        if changes:
            raise UserError("--endpoint-set needs --endpoint")
        return name
    return endpoint_of(name, url, changes)


@app.command("eval")
def evaluate(
    model: Model,
    benchmarks: Annotated[
        list[str],
        typer.Argument(
            help="From the hub: the suite easi8, or its vsi, mmsi, mindcube, viewspatial, site, blink, "
            "3dsrbench and embspatial; vsi_debiased, cvbench, omnispatial, spar, erqa, mmstar, da2k and "
            "3dcuebench. Or NAME=PATH for a local copy; a file of records; a VLMEvalKit TSV; or a "
            "benchmark's .py file."
        ),
    ],
    out: Annotated[
        Path, typer.Option(help="One model's results. Run again to resume, or to add benchmarks.")
    ],
    data: Annotated[Path | None, typer.Option(help="The local copy of a single benchmark.")] = None,
    views: Annotated[
        list[str] | None,
        typer.Option(
            metavar="all|one|none|other", help="Which images to show; other is another scene's. Repeatable."
        ),
    ] = None,
    circular: Annotated[
        bool, typer.Option("--circular", help="Also ask every rotation of the options.")
    ] = False,
    marks: Annotated[Literal["text", "drawn"], typer.Option(help="How points and boxes are given.")] = "text",
    limit: Annotated[
        int | None, typer.Option(min=1, help="Ask a fixed random sample of each benchmark.")
    ] = None,
    instruction: Annotated[
        str | None,
        typer.Option(help="Follows each question in direct mode, in place of the benchmark's own."),
    ] = None,
    mode: Mode = None,
    depth: Depth = None,
    controls: Annotated[
        list[str] | None,
        typer.Option(
            metavar="never,always,readout", help="Further modes to ask the comparison questions in."
        ),
    ] = None,
    max_new_tokens: MaxNewTokens = None,
    max_image_tokens: MaxImageTokens = None,
    max_video_frames: MaxVideoFrames = None,
    max_video_tokens: MaxVideoTokens = None,
    precision: Precision = None,
    image_root: ImageRoot = None,
    on_engine_change: EngineChange = "refuse",
    endpoint: Url = None,
    endpoint_settings: UrlSettings = None,
) -> None:
    """Answer and score benchmarks. Under accelerate, torchrun or srun, the ranks share the questions."""
    from mvstride.evaluation import api
    from mvstride.evaluation.tables import print_tables, score_table

    if data:
        if len(benchmarks) > 1 or "=" in benchmarks[0]:
            raise UserError("--data goes with one benchmark's name; for several, write NAME=PATH")
        benchmarks = [f"{benchmarks[0]}={data}"]
    scores = api.evaluate(
        _model(model, endpoint, endpoint_settings),
        benchmarks,
        out,
        views=[name for text in views for name in text.split(",")] if views else None,
        circular=circular,
        marks=marks,
        limit=limit,
        instruction=instruction,
        max_video_frames=max_video_frames,
        max_video_tokens=max_video_tokens,
        depth=depth,
        controls=",".join(controls) if controls else None,
        mode=mode,
        max_new_tokens=max_new_tokens,
        max_image_tokens=max_image_tokens,
        precision=precision,
        image_root=image_root,
        on_engine_change=on_engine_change,
    )
    print_tables(score_table(name, summary) for name, summary in scores.items() if "+" not in name)
    if not scores.unfinished and any("+" in name for name in scores):
        from mvstride.evaluation.report.runs import find_runs
        from mvstride.evaluation.report.sections import extension_sections

        print_tables(section.table for section in extension_sections(find_runs([out])))
    if scores.unfinished:
        print(f"This rank is done. The last one to finish writes the scores to {out}.", file=sys.stderr)


@app.command()
def score(
    benchmark: Annotated[
        str, typer.Argument(help="A benchmark's name, easi8, records, tsv, or your own .py file.")
    ],
    predictions: Annotated[
        Path, typer.Option(help="JSON lines of id and response; for easi8, a folder of them.")
    ],
    data: Annotated[
        Path | None, typer.Option(help="The benchmark's file or folder. By default, the hub's.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score predictions by the benchmark's official rule. It needs no images and no model."""
    from mvstride.evaluation.benchmarks import SUITES
    from mvstride.evaluation.scoring.scores import score_file
    from mvstride.evaluation.scoring.suites import score_folder
    from mvstride.evaluation.tables import print_tables, score_table

    if benchmark.lower() in SUITES:
        summary = score_folder(benchmark.lower(), data, predictions)
    else:
        summary = score_file(benchmark, data, predictions).summary
    if not as_json:
        print_tables([score_table(summary["benchmark"], summary)])
        return
    print(json.dumps(summary, indent=1))
    for note in summary["notes"]:
        print(f"warning: {note}", file=sys.stderr)


@app.command()
def ask(
    model: Model,
    question: Annotated[
        str, typer.Option(help="The files go before it, or where it says <image> or <video>.")
    ],
    images: Annotated[list[Path] | None, typer.Argument(help="Image or video files, in order.")] = None,
    mode: Mode = None,
    depth: Depth = None,
    fov: FieldOfView = None,
    out: Annotated[
        Path | None, typer.Option(help="A picture of the depth map with the measured points.")
    ] = None,
    max_new_tokens: MaxNewTokens = None,
    max_image_tokens: MaxImageTokens = None,
    max_video_frames: MaxVideoFrames = None,
    max_video_tokens: MaxVideoTokens = None,
    precision: Precision = None,
    endpoint: Url = None,
    endpoint_settings: UrlSettings = None,
) -> None:
    """Answer one question about some images or videos."""
    from mvstride.evaluation import api
    from mvstride.terminal import printable

    answer = api.ask(
        _model(model, endpoint, endpoint_settings),
        images or [],
        question,
        mode=mode,
        depth=depth,
        fov=fov,
        out=out,
        max_video_frames=max_video_frames,
        max_video_tokens=max_video_tokens,
        max_new_tokens=max_new_tokens,
        max_image_tokens=max_image_tokens,
        precision=precision,
    )
    print(printable("\n\n".join(filter(None, [answer.text, "\n".join(answer.explanation)])), keep="\n\t"))
    for warning in answer.warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)


@app.command("filter")
def filter_pool(
    model: Model,
    data: Annotated[Path, typer.Argument(help="A file of records with solutions, such as stage3.jsonl.")],
    out: Annotated[Path, typer.Option(help="The .jsonl file for the records that are kept.")],
    keep: Annotated[
        Literal["mixed", "right"],
        typer.Option(help="mixed: questions with right and wrong answers. right: each right reply, for SFT."),
    ] = "mixed",
    samples: Annotated[int, typer.Option(min=2, help="Answers to each question.")] = 10,
    temperature: float = 1.0,
    seed: int = 0,
    mode: Annotated[Literal["direct", "reasoning"], typer.Option()] = "direct",
    max_new_tokens: MaxNewTokens = None,
    max_image_tokens: MaxImageTokens = None,
    precision: Precision = None,
    image_root: ImageRoot = None,
    on_engine_change: EngineChange = "refuse",
    endpoint: Url = None,
    endpoint_settings: UrlSettings = None,
) -> None:
    """Keep the questions that a model gets right only sometimes, as a pool for GRPO; or its right replies."""
    from mvstride.pipeline import pool_filter as pool
    from mvstride.training.run.checkpoint_models import as_model

    settings = settings_of(
        pool.PoolFilter,
        samples=samples,
        temperature=temperature,
        seed=seed,
        mode=mode,
        max_new_tokens=max_new_tokens,
        max_image_tokens=max_image_tokens,
        precision=precision,
        image_root=image_root,
        on_engine_change=on_engine_change,
    )
    with as_model(_model(model, endpoint, endpoint_settings)) as usable:
        tally = pool.filter_pool(usable, data, out, settings, keep)
    if tally:
        replies = f"{tally.lines:,} right replies to " if keep == "right" else ""
        print(
            f"Wrote {replies}{tally.kept:,} of {tally.questions:,} records to {out}; "
            f"{tally.always_right:,} were always answered right, and {tally.never_right:,} never"
        )
    else:
        print(f"This rank is done. The last one to finish writes {out}.", file=sys.stderr)

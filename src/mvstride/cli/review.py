"""`mvstride view` and `mvstride rewrite`."""

import itertools
import sys
from pathlib import Path
from typing import Annotated

import typer

from mvstride.cli.options import Overwrite, UrlSettings, endpoint_of

app = typer.Typer()

Dataset = Annotated[Path, typer.Argument(help="The --out of `mvstride generate`.")]


@app.command()
def view(
    folder: Dataset,
    out: Annotated[
        Path | None, typer.Option(help="The page.", show_default="view.html in the dataset")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="Records to show, spread over the types.")] = 64,
    only: Annotated[
        list[str] | None,
        typer.Option(help="A type, level (level3), split, source, scene or id. Repeat it for more."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed shows other records.")] = 0,
) -> None:
    """Write a page of sampled records, on which you can mark each pair right or wrong."""
    from mvstride.questions.review.view import write_page

    out = out or folder / "view.html"
    shown, problems = write_page(folder, out, count, seed, only or ())
    for problem in problems:
        print(f"warning: {problem}", file=sys.stderr)
    print(f"Wrote {shown} records to {out}")


@app.command()
def rewrite(
    folder: Dataset,
    out: Annotated[Path, typer.Option(help="Gets the whole dataset, reworded.")],
    model: Annotated[str, typer.Option(help="The model's name at --endpoint.")],
    endpoint: Annotated[
        str,
        typer.Option(metavar="URL", help="An OpenAI-compatible API. Its key is read from MVSTRIDE_API_KEY."),
    ],
    endpoint_settings: UrlSettings = None,
    chains: Annotated[bool, typer.Option(help="Reword Stage 2's chains.")] = True,
    questions: Annotated[
        str, typer.Option(help="Splits whose Level III questions to reword, with commas, or none.")
    ] = "stage3",
    attempts: Annotated[int, typer.Option(min=1, help="Tries for each text, before the original stays.")] = 2,
    temperature: Annotated[float, typer.Option(min=0)] = 0.6,
    overwrite: Overwrite = False,
) -> None:
    """Have a language model reword chains and questions. A rewrite that changes a fact is rejected."""
    from rich.console import Console

    from mvstride.questions.review import rewrite as rewriting

    replies = itertools.count(1)
    with Console(stderr=True).status("Rewriting") as status:
        counts = rewriting.rewrite(
            folder,
            out,
            endpoint_of(model, endpoint, endpoint_settings),
            chains=chains,
            questions={name.strip() for name in questions.split(",")} - {"none"},
            attempts=attempts,
            temperature=temperature,
            overwrite=overwrite,
            progress=lambda: status.update(f"{next(replies):,} replies"),
        )
    for kind in sorted({kind for kind, _ in counts}):
        kept = {
            why: count for (of, why), count in sorted(counts.items()) if of == kind and why != "rewritten"
        }
        reasons = ", ".join(f"{why} {count:,}" for why, count in kept.items())
        print(
            f"{kind}s: {counts[kind, 'rewritten']:,} rewritten, {sum(kept.values()):,} kept as they were"
            + (f" ({reasons})" if kept else "")
        )
    print(f"Wrote the dataset to {out}, and rejected replies to {out / rewriting.REJECTED}.jsonl")

"""`load_records`: from a mixture, a data file or a hub id to a checked table."""

from pathlib import Path

from mvstride.errors import UserError
from mvstride.processes import Workers
from mvstride.records.cache.checking import BadRecord, Purpose, RecordCheck
from mvstride.records.cache.shards import Shard, ShardMaker
from mvstride.records.cache.table import RecordTable
from mvstride.records.cache_folder import entry, writing
from mvstride.records.leaks.check import keep_tests_out
from mvstride.records.mixture import select
from mvstride.terminal import printable

_SHOWN_PROBLEMS = 200


def _line(shard: Shard, problem: BadRecord) -> str:
    return printable(f"{shard.file}:{problem.line} (id {problem.id!r}): {problem.cause}")


def _write_list(lines: list[str], shards: list[Shard]) -> Path:
    path = entry(".bad.txt", [shard.table for shard in shards])
    if not path.exists():
        with writing(path) as partial, partial.open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
    return path


def load_records(
    data: str | Path,
    *,
    purpose: Purpose,
    image_root: str | Path | None = None,
    system_prompt: str = "",
    seed: int = 0,
    skip_bad: bool = False,
    allow_urls: bool = False,
    check: RecordCheck | None = None,
    workers: int | None = None,
) -> RecordTable:
    """Check every record that `data` selects, or find that done in the cache.

    Bad records raise one `UserError` that lists them, unless `skip_bad` leaves them out. Any number of
    ranks may call this at once: one of them does the work. Generated test data loads only for "eval".
    """
    with Workers(workers, check) as pool:
        maker = ShardMaker(purpose, check.key if check else None, allow_urls, not skip_bad, pool)
        selections = select(data, image_root, system_prompt, seed, pool)
        made = list(map(maker.shard, selections))
        shards = [shard for shard, _ in made]
        lines = list(dict.fromkeys(_line(shard, problem) for shard, problems in made for problem in problems))
        listing = _write_list(lines, shards) if lines else None
        good = sum(shard.length for shard in shards)
        if lines and not (skip_bad and good):
            hidden = [f"... and {len(lines) - _SHOWN_PROBLEMS:,} more: all are in {listing}"]
            shown = "\n  ".join(lines[:_SHOWN_PROBLEMS] + hidden * (len(lines) > _SHOWN_PROBLEMS))
            advice = (
                "Fix them, or set skip_bad_records to leave them out." if good else "No record is usable."
            )
            raise UserError(f"{data} has {len(lines):,} bad record(s):\n  {shown}\n{advice}")
        table = RecordTable(shards, sum(len(selection.rows) for selection in selections) - good, listing)
        return table if purpose == "eval" else keep_tests_out(table, selections, _load_held_out, pool)


def _load_held_out(file: Path, image_root: Path | None) -> RecordTable:
    return load_records(file, purpose="eval", image_root=image_root, skip_bad=True)

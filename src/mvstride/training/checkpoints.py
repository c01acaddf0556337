"""Saving and resuming. The plan and the sampling follow from the step, so only the engine has state."""

import json

from safetensors import SafetensorError

from mvstride.errors import UserError
from mvstride.files import discard, publish, staging_path, sync
from mvstride.training.engine import Engine
from mvstride.training.folder import FORMAT, RunFolder

# torch and safetensors report a full disk in errors of their own.
WRITE_ERRORS = (OSError, RuntimeError, SafetensorError)


def save_checkpoint(folder: RunFolder, engine: Engine, step: int, keep: int) -> None:
    """Older checkpoints go only once the new one is whole and on the disk."""
    target, ranks = folder.checkpoint(step), engine.ranks
    partial = staging_path(target)
    ranks.on_main(partial.mkdir)
    try:
        engine.save(partial)
    except WRITE_ERRORS as error:
        discard(partial)
        raise UserError(
            f"cannot write {target}; is the disk full? Earlier checkpoints are kept. {error}"
        ) from None
    ranks.any(False)
    sync(partial)  # on each rank, since each node holds its own writes back

    def finish() -> None:
        (partial / "checkpoint.json").write_text(json.dumps({"format": FORMAT, "layout": engine.layout}))
        publish(target, durable=True)
        folder.prune(keep)

    ranks.on_main(finish)


def resume(folder: RunFolder, engine: Engine) -> int:
    """Load the newest checkpoint, if there is one, and return its step."""
    step = engine.ranks.on_main(lambda: max(folder.saved_steps(), default=0))
    if step:
        checkpoint = folder.checkpoint(step)
        layout = json.loads((checkpoint / "checkpoint.json").read_bytes())["layout"]
        if layout != engine.layout:
            raise UserError(f"{checkpoint} was saved with {layout}, and cannot resume with {engine.layout}")
        engine.load(checkpoint)
    return step

"""What a run needs of the GPUs, the host and the disk, and the choices that follow from what there is."""

import shutil
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import torch

from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.machine import memory_limit
from mvstride.models.loader import DTYPES
from mvstride.training.engines.strategy import Hardware, Strategy
from mvstride.training.planning.estimate import Sizes, optimizer_bytes, update_memory
from mvstride.training.recipe import Recipe
from mvstride.training.run.folder import RunFolder

USABLE = 0.88  # of a GPU's or a node's memory; the rest is for NCCL's buffers, gaps and the estimate's error
USABLE_IN_GRPO = 0.82  # the sampler keeps its graphs, and its cache leaves gaps
PROCESS_BYTES = 6 * 2**30  # allowed for a GPU rank's libraries, compiler, data workers and pinned rows


def find_hardware(ranks: Ranks) -> Hardware:
    """The same on every rank, so that all choose alike."""
    gpu = ranks.device.type == "cuda"
    sizes = ranks.gather(torch.cuda.get_device_properties(ranks.device).total_memory if gpu else 0)
    return Hardware(ranks.count, ranks.on_node, min(sizes) or None, ranks.launched)


def choose_strategy(config: Recipe, sizes: Sizes, hardware: Hardware) -> Strategy:
    """The fewest recomputed layers with which the longest row fits.

    ZeRO-2 reduces once a step if whole gradients fit as well, or else after each row. GRPO has many rows a
    step, so on several nodes, whose links are slower, it recomputes more layers to reduce only once.
    """
    strategy, depth = Strategy.preferred(config, hardware), sizes.text.num_hidden_layers
    if config.load_in_4bit and strategy.stage == 3:
        raise UserError("load_in_4bit: ZeRO-3 cannot shard 4-bit weights; set deepspeed: zero2")
    if hardware.gpu_bytes is None:
        return strategy
    open_ended = config.gradient_checkpointing == "auto" and not strategy.recompute
    shares = [count / depth for count in range(depth + 1)] if open_ended else [strategy.recompute]
    either = strategy.stage == 2 and config.gradient_reduction == "auto"
    choices = list(product(shares, [True, False] if either else [strategy.whole_gradients]))
    if config.grpo and hardware.ranks > hardware.ranks_on_node:
        choices.sort(key=lambda choice: not choice[1])
    for share, whole in choices:
        strategy = replace(strategy, recompute=share, whole_gradients=whole)
        needed = update_memory(config, sizes, strategy, config.row_tokens, config.row_tokens)
        if sum(needed.values()) <= (USABLE_IN_GRPO if config.grpo else USABLE) * hardware.gpu_bytes:
            break
    return strategy


@dataclass(frozen=True)
class HostNeeds:
    """In bytes. RAM is that of one node."""

    checkpoint: float
    checkpoints: int  # on the disk at one time: those that are kept, and the one that is being written
    final: float
    ram: float
    snapshot_ram: float  # more, while a checkpoint is written in the background

    @classmethod
    def of(cls, recipe: Recipe, sizes: Sizes, strategy: Strategy, steps: int) -> "HostNeeds":
        size, hardware = DTYPES[recipe.precision].itemsize, strategy.hardware
        weights, state = size * sizes.total, optimizer_bytes(recipe, strategy)
        checkpoint = sizes.trainable * (state["moments"] + (state["masters"] or size))
        node = hardware.ranks_on_node / hardware.ranks  # its share of what is sharded
        # Rank 0 exports through a copy of the model on the host.
        ram: float = weights + hardware.ranks_on_node * PROCESS_BYTES
        ram += size * sizes.trainable * (strategy.stage > 0)
        ram += node * weights * bool(recipe.grpo and recipe.grpo.beta and not recipe.lora)
        ram += node * weights * strategy.offloads("param")
        ram += hardware.ranks_on_node * recipe.image_cache_gib * 2**30 * ("vision" in recipe.freeze)
        ram += node * (checkpoint + (4 + size) * sizes.trainable) * strategy.offloads("optimizer")
        most = steps if recipe.save_minutes else -(-steps // (recipe.save_steps or steps))
        return cls(
            checkpoint,
            min(
                recipe.save_total_limit + 1 + bool(recipe.best_metric), steps if recipe.best_metric else most
            ),
            size * sizes.total,
            ram,
            checkpoint * (node if strategy.stage else 1),
        )

    @property
    def disk(self) -> float:
        """`final/` is written when no checkpoint is."""
        return max(
            self.checkpoints * self.checkpoint, (self.checkpoints - 1 or 1) * self.checkpoint + self.final
        )

    def snapshot_fits(self) -> bool:
        return self.ram + self.snapshot_ram <= USABLE * memory_limit()

    def refuse_small_disk(self, folder: RunFolder) -> None:
        """The folder's own checkpoints count as room, since new ones replace them."""
        room = free_bytes(folder.path) + len(folder.saved_steps()) * self.checkpoint
        if room < self.disk:
            raise UserError(
                f"{folder.path} has room for {room / 1e9:.1f} GB, but the run needs {self.disk / 1e9:.1f}: "
                f"{self.checkpoints} checkpoints of {self.checkpoint / 1e9:.1f} at a time, and "
                f"{self.final / 1e9:.1f} for final/. Free some, lower save_total_limit, or choose another "
                "output_dir"
            )


def free_bytes(path: Path) -> int:
    """On the disk that holds `path`, or will."""
    return shutil.disk_usage(next(p for p in (path, *path.resolve().parents) if p.exists())).free

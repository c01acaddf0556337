"""Reads a checkpoint that another layout of ranks saved. Nothing here writes into the checkpoint.

The way from one layout to another is DeepSpeed's universal checkpoint, which has a folder for each weight.
"""

import io
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from mvstride import private_apis
from mvstride.errors import UserError

NO_ZERO = "no ZeRO"
"""The layout of the plain engine, on any number of ranks."""
STATE = "state.pt"  # its one file
TAG = "zero"  # the subfolder of a ZeRO checkpoint, and of a universal one
PREFIX = "model."  # DeepSpeed is given the policy, and so names the model's weights from there
_SHARED = "optimizer_state.pt"
_PICKLED = re.compile(
    r"builtins\.set|deepspeed\.[\w.]+\.(ZeroStageEnum|LossScale\w*|DynamicLossScaler|fragment_address)"
)


def zero_layout(stage: int, ranks: int) -> str:
    return f"ZeRO-{stage} on {ranks} ranks"


def all_files(checkpoint: Path, layout: str) -> list[Path]:
    """Those of every rank, whether or not they are there."""
    if layout == NO_ZERO:
        return [checkpoint / STATE]
    stage, count = map(int, re.findall(r"\d+", layout))
    ranks = [f"zero_pp_rank_{rank}_" for rank in range(count)]
    precision = "bf16_" * any((checkpoint / TAG).glob("bf16_*"))
    names = [f"{precision}{rank}mp_rank_00_optim_states.pt" for rank in ranks]
    names += [f"{rank}mp_rank_00_model_states.pt" for rank in (ranks if stage == 3 else [""])]
    return [checkpoint / TAG / name for name in names]


def _load(path: Path, *, weights_only: bool = False) -> Any:
    return torch.load(path, map_location="cpu", weights_only=weights_only, mmap=True)


@contextmanager
def _deepspeed_reading(checkpoint: Path) -> Iterator[None]:
    """Its tools print many lines of progress."""
    if (checkpoint / TAG / "offloaded_tensors").exists():
        raise UserError(
            f"{checkpoint} was saved with its optimizer on NVMe, which DeepSpeed reads only with the same "
            "settings and number of ranks"
        )
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            import deepspeed  # noqa: F401
        except ImportError:
            raise UserError(
                f"{checkpoint} was saved under ZeRO; to read it, install mvstride's 'deepspeed' extra"
            ) from None
        yield


def saved_weights(checkpoint: Path, layout: str) -> dict[str, torch.Tensor]:
    """The trained weights, in fp32 unless the run kept no master weights."""
    if layout == NO_ZERO:
        return _load(checkpoint / STATE, weights_only=True)["weights"]
    for path in all_files(checkpoint, layout):  # reading a model must not run code that came with it
        for name in torch.serialization.get_unsafe_globals_in_checkpoint(path):
            if not _PICKLED.fullmatch(name):
                raise UserError(f"{path} would load {name}, which no checkpoint of mvstride holds")
    with _deepspeed_reading(checkpoint), TemporaryDirectory() as view:
        from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

        for path in all_files(checkpoint, layout):
            if path.name.endswith("_optim_states.pt"):
                Path(view, path.name).symlink_to(path.resolve())
                continue
            # A checkpoint that was written in the background has its shapes as tuples, which this refuses.
            state = _load(path)
            shapes = [{name: torch.Size(s) for name, s in group.items()} for group in state["param_shapes"]]
            unused: dict[str, Any] = {"module": {}, "frozen_param_fragments": None}
            torch.save(state | unused | {"param_shapes": shapes}, Path(view, path.name))
        weights = get_fp32_state_dict_from_zero_checkpoint(view, ".", exclude_frozen_parameters=True)
    return {name.removeprefix(PREFIX): weight for name, weight in weights.items()}


def to_universal(checkpoint: Path, layout: str, target: Path, groups: list[list[str]]) -> None:
    """`groups` has the names of the weights in each of the optimizer's groups."""
    if layout == NO_ZERO:
        return _from_plain(_load(checkpoint / STATE, weights_only=True), target / TAG, groups)
    with _deepspeed_reading(checkpoint):
        from deepspeed.checkpoint import ds_to_universal

        # More workers would be forks of a process that holds a GPU and a process group.
        settings = {"num_extract_workers": 1, "num_merge_workers": 1, "keep_temp_folder": False}
        folders = {"input_folder": str(checkpoint / TAG), "output_folder": str(target)}
        ds_to_universal.main(Namespace(**folders, **settings, strict=True, inject_missing_state=True))
    # From ZeRO-3, this file repeats rank 0's whole share, and every rank would read it into memory.
    shared = private_apis.map_tensors(
        lambda tensor: tensor.clone() if tensor.numel() == 1 else torch.empty(0),
        _load(target / TAG / _SHARED),
    )
    (target / TAG / _SHARED).unlink()
    torch.save(shared, target / TAG / _SHARED)


def _from_plain(saved: dict[str, Any], folder: Path, groups: list[list[str]]) -> None:
    from deepspeed import __version__
    from deepspeed.checkpoint import DS_VERSION, PARAM, PARAM_GROUP_PARAM_NAMES, PARAM_GROUPS

    optimizer = saved["optimizer"]
    for index, name in enumerate(name for names in groups for name in names):
        (own := folder / f"{PREFIX}{name}").mkdir(parents=True)
        for key, value in ({"fp32": saved["weights"][name]} | optimizer["state"].get(index, {})).items():
            torch.save(value if key == "step" else {PARAM: value.detach().float()}, own / f"{key}.pt")
    members = [sorted(PREFIX + name for name in names) for names in groups]
    shared = {PARAM_GROUPS: optimizer["param_groups"], PARAM_GROUP_PARAM_NAMES: members}
    torch.save(shared | {DS_VERSION: __version__}, folder / _SHARED)


def read_universal(source: Path, weights: dict[str, torch.Tensor]) -> dict[str, dict[str, torch.Tensor]]:
    """For each of `weights`, its "fp32" values and its optimizer state, in its shape."""
    from deepspeed.checkpoint import PARAM

    folder, found = source / TAG, {}
    names = [PREFIX + name for name in weights]
    steps = private_apis.universal_steps(_load(folder / _SHARED), folder, names)
    for name, weight in weights.items():
        files = {path.stem: _load(path) for path in (folder / f"{PREFIX}{name}").glob("*.pt")}
        files.pop("step", None)
        found[name] = {
            key: (value[PARAM] if isinstance(value, dict) else value).view(weight.shape)
            for key, value in files.items()
        }
        if (step := steps.get(PREFIX + name)) is not None:
            found[name]["step"] = step.clone()
    return found

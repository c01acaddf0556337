"""Turns the losses of a step's rows into one update."""

import math
import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from mvstride import private_apis
from mvstride.batching.collator import PackedBatch
from mvstride.inference.decoding.replies import RecentReplies
from mvstride.inference.ranks import Ranks
from mvstride.models.policy import Policy, Reader
from mvstride.training.config import OptimizerConfig
from mvstride.training.engines.conversion import NO_ZERO, STATE, read_universal
from mvstride.training.engines.optimizers import detach_from_files, make_optimizer


class NotFiniteError(Exception):
    """The loss or the gradient is not finite. No weight has been changed."""


class Engine(ABC):
    """Gradients are summed over rows and ranks, so a row's loss comes divided by the step's weight."""

    layout: str  # a checkpoint of another layout must be converted
    optimizer: torch.optim.Optimizer
    groups: list[list[str]]  # the names of the weights in each of the optimizer's groups
    adapted: object | None = None  # the peft model around the policy's model, if the run has adapters

    def __init__(self, policy: Policy, ranks: Ranks) -> None:
        self.policy, self.ranks = policy, ranks
        self.trainable = {name: p for name, p in policy.model.named_parameters() if p.requires_grad}
        self._loss = torch.zeros((), device=ranks.device)
        self.lock = threading.Lock()  # held while the weights change, or while another thread saves them
        self.updates = 0  # that this process has applied, or has begun to
        self.recent_replies = RecentReplies()  # of this rank's sampler; checkpoints hold them

    def _make_optimizer(self, settings: OptimizerConfig, weights: dict[str, Any]) -> None:
        self.optimizer = make_optimizer(settings, self.policy.family, weights)
        names = {id(weight): name for name, weight in weights.items()}
        self.groups = [[names[id(each)] for each in group["params"]] for group in self.optimizer.param_groups]

    def log_probs(
        self, row: PackedBatch, temperature: float = 1.0, also: Reader | None = None, *, entropy: bool = False
    ) -> Any:
        """As calling the policy."""
        return self.policy(row, temperature, also, entropy=entropy)

    def set_rate(self, share: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = share * group["peak_lr"]

    def add(self, loss: torch.Tensor, *, last: bool) -> None:
        """Accumulate one row's gradient. `last` marks the final row of the update."""
        self._loss += loss.detach()
        self._backward(loss, last)

    def update(self) -> dict[str, float]:
        loss = self.ranks.sum(self._loss).item()
        self._loss.zero_()
        if not math.isfinite(loss):
            raise NotFiniteError(f"the loss is {loss}")
        with self.lock:
            self.updates += 1
            norm = self._step()
        if not math.isfinite(norm):
            self.updates -= 1
            raise NotFiniteError(f"the gradient's norm is {norm}")
        return {"loss": loss, "grad_norm": norm}

    def whole_weights(self) -> AbstractContextManager[object]:
        """Within this, a rank may run the policy as often as it likes, without the others."""
        return nullcontext()

    def trained_weights(self) -> dict[str, torch.Tensor]:
        """Every rank must call it; rank 0 gets the weights."""
        return {name: parameter.detach() for name, parameter in self.trainable.items()}

    @abstractmethod
    def _backward(self, loss: torch.Tensor, last: bool) -> None: ...

    @abstractmethod
    def _step(self) -> float:
        """Clip the gradient and, if its norm is finite, apply it. Returns the norm once that is done."""

    @abstractmethod
    def state(self, folder: Path) -> dict[Path, Any]:
        """This rank's files of a checkpoint, and the live state that each holds. It needs no other rank."""

    @abstractmethod
    def files(self, folder: Path) -> list[Path]:
        """The files of a checkpoint that this rank loads."""

    @abstractmethod
    def load(self, folder: Path) -> None: ...

    @abstractmethod
    def load_universal(self, folder: Path) -> None:
        """Load what `to_universal` made of a checkpoint of another layout."""


class PlainEngine(Engine):
    """Whole weights on every rank. In bf16, fp32 masters keep the updates that bf16 would round away."""

    layout = NO_ZERO
    CHUNK = 2**28  # fp32 gradients exist for about this many weights at a time

    def __init__(self, policy: Policy, ranks: Ranks, settings: OptimizerConfig) -> None:
        super().__init__(policy.to(ranks.device), ranks)
        self.max_norm = settings.max_grad_norm or math.inf
        separate = settings.master_weights and policy.dtype != torch.float32
        self.masters = {name: p.detach().float() if separate else p for name, p in self.trainable.items()}
        self._make_optimizer(settings, self.masters)

    def _backward(self, loss: torch.Tensor, last: bool) -> None:
        loss.backward()

    @torch.no_grad()
    def _step(self) -> float:
        gradients = {}
        for name, parameter in self.trainable.items():
            gradients[name] = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = None
            if self.ranks.count > 1:
                dist.all_reduce(gradients[name])
        norm = private_apis.fp32_norms(list(gradients.values())).norm().item()
        while gradients and math.isfinite(norm):
            chunk, size = [], 0
            while gradients and size < self.CHUNK:
                name, gradient = gradients.popitem()
                self.masters[name].grad = gradient.to(self.masters[name].dtype)
                if norm > self.max_norm:
                    self.masters[name].grad.mul_(self.max_norm / (norm + 1e-6))
                chunk.append(name)
                size += gradient.numel()
            self.optimizer.step()  # it passes over weights that have no gradient
            for name in chunk:
                self.masters[name].grad = None
                self.trainable[name].copy_(self.masters[name])
        if self.ranks.device.type == "cuda":
            torch.cuda.synchronize()
        return norm

    def state(self, folder: Path) -> dict[Path, Any]:
        state = {"weights": self.masters, "optimizer": self.optimizer.state_dict()}
        return {folder / STATE: state} if self.ranks.is_main else {}

    def files(self, folder: Path) -> list[Path]:
        return [folder / STATE]

    def load(self, folder: Path) -> None:
        state = torch.load(folder / STATE, map_location="cpu", weights_only=True, mmap=True)
        self._restore(state["weights"], state["optimizer"])

    def load_universal(self, folder: Path) -> None:
        states = read_universal(folder, {name: self.masters[name] for names in self.groups for name in names})
        weights = {name: state.pop("fp32") for name, state in states.items()}
        by_index = {index: state for index, state in enumerate(states.values()) if state}
        self._restore(weights, self.optimizer.state_dict() | {"state": by_index})

    @torch.no_grad()
    def _restore(self, weights: dict[str, torch.Tensor], optimizer: dict[str, Any]) -> None:
        for name, master in self.masters.items():
            self.trainable[name].copy_(master.copy_(weights[name]))
        self.optimizer.load_state_dict(optimizer)
        detach_from_files(self.optimizer)

"""What generating depth was worth to one model, from its decisions in each gated mode."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import groupby
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from mvstride.evaluation.intervals import Estimate, QuestionScore, accuracy, difference, mean_change, mean_of

Decisions = Mapping[str, Mapping[str, Any]]
Flags = Mapping[str, bool]
"""Something that is true or false of each question in each option order, by id."""


class Threshold(NamedTuple):
    """The gate that generates where the probability is at least `probability`."""

    probability: float
    rate: float
    accuracy: float


def _flags(rows: Decisions, key: str) -> dict[str, bool]:
    return {id: bool(row[key]) for id, row in rows.items()}


class GateFigures:
    """A question counts as right only if it is right in every option order that was asked."""

    def __init__(self, modes: Mapping[str, Decisions]) -> None:
        self._modes = modes
        self._rows = next(iter(modes.values()))
        self._orders: dict[str, list[str]] = defaultdict(list)
        for id, row in self._rows.items():
            self._orders[row["question"]].append(id)
        self.is_circular = len(self._orders) < len(self._rows)
        self._right = {mode: _flags(rows, "right") for mode, rows in modes.items()}
        drafted = [
            rows
            for rows in modes.values()
            if fmean(row["draft_right"] is not None for row in rows.values()) > 0.5
        ]
        self.never_is_draft = "never" not in modes and bool(drafted)
        if self.never_is_draft:  # Decoding is greedy, so these are the drafts that `never` would keep.
            self._right["never"] = _flags(drafted[0], "draft_right")

    def _questions(self, right: Flags) -> list[QuestionScore]:
        return [
            QuestionScore(question, all(right[id] for id in ids), 1.0, self._rows[ids[0]]["cluster"])
            for question, ids in self._orders.items()
        ]

    def _each(self, flags: Flags, ids: Iterable[str]) -> list[QuestionScore]:
        return [
            QuestionScore(id, flags[id], 1.0, self._rows[id]["cluster"] or self._rows[id]["question"])
            for id in ids
        ]

    def _share(self, flags: Flags, ids: Iterable[str]) -> Estimate | None:
        return accuracy(found) if (found := self._each(flags, ids)) else None

    def _of_mode(self, mode: str) -> dict[str, Estimate | None]:
        right = self._right[mode]
        found: dict[str, Estimate | None] = {mode: accuracy(self._questions(right))}
        if mode == "never":
            return found
        generated = _flags(self._modes[mode], "generated")
        found[f"{mode}: failed calls"] = self._share(
            _flags(self._modes[mode], "failed"), (id for id in generated if generated[id])
        )
        if mode == "adaptive":
            found["adaptive: generation rate"] = self._share(generated, generated)
        if mode != "readout" and (never := self._right.get("never")):
            wrong = {id: not value for id, value in right.items()}
            found[f"{mode}: fix rate"] = self._share(right, (id for id in never if not never[id]))
            found[f"{mode}: harm rate"] = self._share(wrong, (id for id in never if never[id]))
        return found

    def _against_random(self) -> dict[str, Estimate | None]:
        """A gate that tosses a coin for each question lies on the line from never to always.

        Its rate is the adaptive one, measured on these same questions; the second term of each sum carries
        that uncertainty into the interval (the delta method), and adds nothing to the mean.
        """
        outcomes = self._questions(self._right["adaptive"])
        never, always, adaptive = (
            np.array([outcome.right for outcome in self._questions(self._right[mode])], float)
            for mode in ("never", "always", "adaptive")
        )
        rows = self._modes["adaptive"]
        counts = np.array(
            [[sum(rows[id]["generated"] for id in ids), len(ids)] for ids in self._orders.values()]
        )
        rate = counts[:, 0].sum() / counts[:, 1].sum()
        excess = (counts[:, 0] - rate * counts[:, 1]) / counts[:, 1].mean()
        random = never + rate * (always - never) + (always - never).mean() * excess
        return {
            "random gate": mean_of(outcomes, random.tolist(), (0.0, 1.0)),
            "adaptive - random gate": mean_change(outcomes, (adaptive - random).tolist()),
        }

    def _probabilities(self, mode: str) -> dict[str, float] | None:
        """Each reply's probability of generating depth; 0 for one that never reached its decision."""
        rows = self._modes.get(mode, {})
        known = any(row["probability"] is not None for row in rows.values())
        return {id: row["probability"] or 0.0 for id, row in rows.items()} if known else None

    def _auc(self) -> Estimate | None:
        """How often a wrong draft gets a higher probability than a right one, with DeLong's variance."""
        chances, never = (
            self._probabilities("always") or self._probabilities("adaptive"),
            self._right.get("never"),
        )
        if not chances or not never or len(set(never.values())) < 2:
            return None
        values, is_right = np.array(list(chances.values())), np.array([never[id] for id in chances])

        def share_below(own: np.ndarray, others: np.ndarray) -> np.ndarray:
            others = np.sort(others)
            return (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / (2 * len(others))

        placed = np.where(
            is_right, 1 - share_below(values, values[~is_right]), share_below(values, values[is_right])
        )
        auc, class_share = placed[is_right].mean(), np.where(is_right, is_right.mean(), 1 - is_right.mean())
        return mean_of(self._each(never, chances), (auc + (placed - auc) / class_share).tolist(), (0.0, 1.0))

    @cached_property
    def figures(self) -> dict[str, Estimate]:
        """Every figure that the modes at hand allow, by name."""
        found = {name: figure for mode in self._right for name, figure in self._of_mode(mode).items()}
        if (never := self._right.get("never")) and (always := self._right.get("always")):
            found["oracle"] = accuracy(self._questions({id: never[id] or always[id] for id in never}))
            found["oracle: generation rate"] = self._share(
                {id: always[id] > never[id] for id in never}, never
            )
            found["always - never"] = difference(self._questions(never), self._questions(always))
            found |= self._against_random() if "adaptive" in self._right else {}
        found["AUC"] = self._auc()
        return {name: figure for name, figure in found.items() if figure}

    @cached_property
    def curve(self) -> list[Threshold]:
        """From never to always, generating first where the always run's probability is highest."""
        chances, never = self._probabilities("always"), self._right.get("never")
        if not chances or not never:
            return []
        wrong_orders = Counter(
            {question: sum(not never[id] for id in ids) for question, ids in self._orders.items()}
        )
        right, generated = sum(not count for count in wrong_orders.values()), 0
        found = [Threshold(float("inf"), 0.0, fmean(not count for count in wrong_orders.values()))]
        for probability, ids in groupby(
            sorted(chances, key=chances.__getitem__, reverse=True), chances.__getitem__
        ):
            for id in ids:
                question, generated = self._rows[id]["question"], generated + 1
                right -= not wrong_orders[question]
                wrong_orders[question] += never[id] - self._right["always"][id]
                right += not wrong_orders[question]
            found.append(Threshold(probability, generated / len(chances), right / len(self._orders)))
        return found

"""One scene's chosen questions, as records."""

import os
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.questions.chains.writer import LETTERS, ChainWriter
from mvstride.questions.generation.balance import BiasBalancer, BucketBalancer, GuessBalancer
from mvstride.questions.generation.meta_geometry import geometry_json
from mvstride.questions.generation.proposals import Proposal
from mvstride.questions.generation.quotas import Quotas, selected
from mvstride.questions.grading import grade, has_rule
from mvstride.questions.scene_layout import Views
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.base import Fact, QuestionType, Unsuitable, require
from mvstride.questions.types.group import Group, SubQuestion
from mvstride.questions.types.problem import Posed, Problem
from mvstride.questions.types.registry import QuestionTypes

Row = dict[str, Any]


class Composer:
    """Takes scenes in order, since what it accepts from one depends on what it took from those before."""

    def __init__(self, types: QuestionTypes, settings: GeneratorSettings, quotas: Quotas, out: Path) -> None:
        self.types, self.settings, self.quotas, self.out = types, settings, quotas, out.resolve()
        self._names_rules = any(kind.graded_as for kind in types.values())
        # All splits share a balancer: each is then a random part of one balanced stream, and what the
        # training scenes give away is also kept out of the test.
        self._balancers: dict[str, BiasBalancer] = defaultdict(lambda: BiasBalancer(settings.balance))
        self._guess_balancers: dict[str, GuessBalancer] = defaultdict(GuessBalancer)
        self._bucket_balancers: dict[tuple[str, str], BucketBalancer] = defaultdict(BucketBalancer)

    def compose(self, proposal: Proposal, split: str) -> list[Row]:
        self.proposal, self.layout, self.split = proposal, proposal.layout, split
        self.rng = random.Random(f"{self.settings.seed}/{self.layout.name}/words")
        # A generator of its own, so that the chains' style does not reword the questions.
        self.chain_rng = random.Random(f"{self.settings.seed}/{self.layout.name}/chains")
        self.folder = Path(os.path.relpath(self.layout.folder.resolve(), self.out)).as_posix()
        self.kinds = {kind.name: kind for kind in selected(self.types, self.settings, split)}
        self.rows: list[Row] = []
        self.groups = 0
        self.questions: dict[SubQuestion, str] = {}
        self.written: set[SubQuestion] = set()
        self.quotas.begin_scene(split)
        self._take_turns([kind for kind in self.kinds.values() if kind.level == 3])
        self._take_turns([kind for kind in self.kinds.values() if kind.level < 3])
        return self.rows

    def _take_turns(self, kinds: list[QuestionType]) -> None:
        """One question of each type in turn, the rarest first, so that types share a level's count."""
        kinds = sorted(kinds, key=lambda kind: self.quotas.written[kind.name])
        turns = [
            (kind, self._facts(kind) if kind.name in self.proposal.facts else self._problems(kind))
            for kind in kinds
        ]
        while turns:
            turns = [(kind, w) for kind, w in turns if self.quotas.may_draw(kind) and next(w, False) is None]

    def _problems(self, kind: QuestionType) -> Iterator[None]:
        balancer: BiasBalancer | GuessBalancer
        if candidates := self.proposal.problems.get(kind.name):
            balancer = self._balancers[kind.name]
            chosen = balancer.choose(candidates)
        else:
            balancer = self._guess_balancers[kind.name]
            chosen = balancer.choose(self.proposal.estimates.get(kind.name, ()), self.layout)
        for problem in chosen:
            try:
                self._write_group(kind, problem)
            except Unsuitable:
                continue
            balancer.take()
            yield

    def _facts(self, kind: QuestionType) -> Iterator[None]:
        balancer = self._bucket_balancers[self.split, kind.name]
        candidates = [item for item in self.proposal.facts[kind.name] if item[0] not in self.written]
        for index in balancer.choose([bucket for _, bucket in candidates]):
            ask = candidates[index][0]
            self.groups += 1
            self._write_fact(ask, kind.function(self.layout, *ask.views, *ask.subjects), drawn=True)
            balancer.take()
            yield

    def _write_group(self, kind: QuestionType, problem: Problem) -> None:
        order = self._shown(problem)
        writer = ChainWriter(self.settings.chains, self.chain_rng)
        group = Group(self.layout, problem.views, self.rng, writer, order)
        group.bare = self.rng.random() < self.settings.bare_names
        fields, options, conclusion, notes, worked, check = Posed(*problem.pose(group))
        shown, place, chain = [options[i] for i in order], order.index(problem.answer), ""
        if kind.level == 3:
            chain = group.chain(conclusion)
            # Without the check of the options, whose length would tell on the right letter.
            require(len(chain) <= self.settings.chains.max_length)
        if kind.has_options:
            if chain and check:
                chain += writer.option_check(shown, place, notes and [notes[i] for i in order])
            lines = [f"{letter}. {option}" for letter, option in zip(LETTERS, shown, strict=False)]
            solution, direct, worked = LETTERS[place], lines[place], lines[place]
        else:
            solution, direct, lines, shown = options[0], options[0], [], []
            require(grade(worked, solution, {"level": 3, "task": kind.name}) == "right")
        self.groups += 1
        facts = sorted(group.facts.items(), key=lambda item: len(item[0].views))
        if self.rng.random() < self.settings.sub_questions:
            for ask, fact in facts:
                if (
                    ask.task in self.kinds
                    and fact.alone
                    and ask not in self.written
                    and self.quotas.has_room(self.types[ask.task])
                ):
                    self._write_fact(ask, fact, drawn=False)

        question = kind.word(problem.variant, fields, self.rng, self.settings.wordings)
        replies = {"stage2": f"<think>{chain}</think><answer>{worked}</answer>", "stage3": None}
        reply = replies.get(self.split, direct)
        things = [ref.thing for ref in problem.roles]
        row = self._row(kind, problem.views, things, "\n".join([question, *lines]), reply, solution)
        row["meta"].update(
            options=shown,
            chain=chain,
            steps=[
                {"task": a.task, "views": a.views, "question": self._question(a, fact), "answer": fact.answer}
                for a, fact in facts
            ],
            geometry=geometry_json(group, problem, order),
        )
        self.quotas.count(kind, drawn=True)

    def _shown(self, problem: Problem) -> list[int]:
        """The classes that become options, in their order. Wrong ones are left out at random, so that a
        balanced type stays balanced.
        """
        order = self.rng.sample(range(len(problem.classes)), len(problem.classes))
        wrong = [i for i in order if i != problem.answer]
        dropped = self.rng.sample(wrong, max(len(order) - self.rng.choice(self.settings.option_counts), 0))
        return [i for i in order if i not in dropped]

    def _question(self, ask: SubQuestion, fact: Fact) -> str:
        """A sub-question keeps its wording in every group that rests on it."""
        if ask not in self.questions:
            self.questions[ask] = self.types[ask.task].word(
                fact.variant, fact.fields, self.rng, self.settings.wordings
            )
        return self.questions[ask]

    def _write_fact(self, ask: SubQuestion, fact: Fact, *, drawn: bool) -> None:
        kind = self.types[ask.task]
        if kind.graded_as and not has_rule(fact.answer, {"level": kind.level, "task": kind.graded_as}):
            raise UserError(
                f"question type {kind.name}: the rule of {kind.graded_as} cannot read its answer "
                f"{fact.answer!r}; word it like that type's answers, or change graded_as"
            )
        self._row(kind, ask.views, list(ask.subjects), self._question(ask, fact), fact.answer, fact.answer)
        self.written.add(ask)
        self.quotas.count(kind, drawn=drawn)

    def _row(
        self,
        kind: QuestionType,
        views: Views,
        subjects: list[Any],
        question: str,
        reply: str | None,
        solution: str,
    ) -> Row:
        layout = self.layout
        messages = [{"role": "user", "content": "<image>" * len(views) + question}]
        if reply is not None:
            messages.append({"role": "assistant", "content": reply})
        row: Row = {
            "id": f"{layout.name}/{len(self.rows)}",
            "messages": messages,
            "images": [f"{self.folder}/{layout.images[view]}" for view in views],
            "solution": solution,
            "meta": {
                "level": kind.level,
                "task": kind.name,
                "scene": layout.name,
                "source": layout.source,
                "split": "test" if self.split == "test" else "train",
                "group": f"{layout.name}/g{self.groups}",
                "views": views,
                "folder": self.folder,
                "objects": [id_ for t in subjects if isinstance(t, int) and (id_ := layout.things[t].id)],
                "options": [],
                "chain": "",
                "steps": [],
                "geometry": "",
            },
        }
        if self._names_rules:  # in every record, since Arrow's readers want one shape of `meta` in a file
            row["meta"]["graded_as"] = kind.graded_as
        self.rows.append(row)
        return row

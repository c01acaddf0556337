"""How a ratio is reached: the sides take turns, the fastest peer counts, and the median of rounds stands."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Result = dict[str, Any]


class Peer(NamedTuple):
    """A peer at one of its settings. `spin` is whether its idle threads spin for as long as OpenMP likes."""

    name: str
    micro_batch: int
    workers: int = 0
    spin: bool = True


@dataclass
class Comparison:
    """One workload's rounds. `run(None)` times mvstride, and `run(peer)` gives None if memory ran out."""

    run: Callable[[Peer | None], Result | None]
    peers: Sequence[Peer]
    records: int
    """Those that a side's `seconds` are for."""
    ours: list[Result] = field(default_factory=list)
    theirs: list[Result] = field(default_factory=list)
    tried: dict[Peer, Result | None] = field(default_factory=dict)

    def ranked(self) -> list[Peer]:
        """The peers that fitted in the first round, fastest first."""
        seconds = {peer: result["seconds"] for peer, result in self.tried.items() if result}
        return sorted(seconds, key=seconds.__getitem__)

    def best_settings(self) -> list[Peer]:
        return list({peer.name: peer for peer in reversed(self.ranked())}.values())

    def play_round(self) -> None:
        """The first round tries every peer, and later ones the fastest. The side that starts alternates."""
        sides: list[Peer | None] = [None, *(self.ranked()[:1] if self.ours else self.peers)]
        results = {side: self.run(side) for side in (sides[::-1] if len(self.ours) % 2 else sides)}
        ours = results.pop(None)
        assert ours is not None
        if not self.ours:
            self.tried = {peer: result for peer, result in results.items() if peer}
        self.ours.append(ours)
        for fastest in self.ranked()[:1]:
            if (theirs := results[fastest]) is None:
                raise SystemExit(f"{fastest} ran out of memory, though it fitted before")
            self.theirs.append(theirs)

    def summary(self) -> Result:
        summary = self._medians(self.ours)
        if not self.theirs:
            return {"ratio": None} | summary
        ratios = [
            peer["seconds"] / ours["seconds"] for ours, peer in zip(self.ours, self.theirs, strict=True)
        ]
        tried = [
            peer._asdict() | {"records_per_second": result and self.records / result["seconds"]}
            for peer, result in self.tried.items()
        ]
        peer = self.ranked()[0]._asdict() | self._medians(self.theirs)
        return {"ratio": statistics.median(ratios), "ratios": ratios, **summary, "peer": peer, "tried": tried}

    def _medians(self, results: list[Result]) -> Result:
        medians = {
            key: statistics.median(result[key] for result in results) if isinstance(value, float) else value
            for key, value in results[0].items()
        }
        return {"records_per_second": self.records / medians["seconds"]} | medians

"""CPU time of the grader for one reply: python benchmarks/grading.py"""

import json
import time

from mvstride.records.answers import grade

OPTIONS = ["left", "right", "front-left", "behind"]
CHAIN = f"<think>{'The chair is left of the sofa. ' * 80}</think>"
ORDINARY = {
    "letter": (CHAIN + "<answer>B. right</answer>", "B", OPTIONS),
    "number": (CHAIN + "<answer>It is about 250 cm away.</answer>", "2.5 m", None),
    "phrase": (CHAIN + "<answer>The sofa is on the left.</answer>", "left", None),
}
REPEATED = ("A ", "answer is ", "B. right ", "<think>", "\\boxed{", "`A", "(1", "1 m, ", "left. ", "三米")


def seconds(reply: str, solution: str, options: list[str] | None, repeats: int) -> float:
    """The replies differ in their white space, so that none is answered from a cache."""
    replies = [reply.replace("</answer>", " " * number + "</answer>") for number in range(repeats)]
    started = time.process_time()
    for text in replies:
        grade(text, solution, options)
    return (time.process_time() - started) / repeats


def main() -> None:
    times = {f"{name}_ms": round(1000 * seconds(*case, 300), 2) for name, case in ORDINARY.items()}
    for length in (10_000, 100_000):
        replies = [piece * (length // len(piece)) for piece in REPEATED]
        worst = max(seconds(reply, *case[1:], 1) for reply in replies for case in ORDINARY.values())
        times[f"worst_ms_at_{length}"] = round(1000 * worst)
    print(json.dumps(times))


if __name__ == "__main__":
    main()

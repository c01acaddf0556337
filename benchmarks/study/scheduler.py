"""Runs tasks side by side, each as soon as those that it needs are done."""

import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

from mvstride.processes import start_worker

GRACE_SECONDS = 8  # for a training step to end, and its checkpoint to be written


@dataclass(frozen=True)
class Task:
    name: str
    work: Callable[[], object]
    """It is pickled, and must resume by itself if it was cut short."""
    after: tuple[str, ...] = ()


@dataclass
class Timetable:
    done: dict[str, tuple[float, float]] = field(default_factory=dict)
    """When each task began and ended, in seconds from the start."""
    failed: dict[str, str] = field(default_factory=dict)
    """The end of each one's log."""


def _perform(work: Callable[[], object], log: Path) -> bool:
    with log.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    try:
        work()
    except (Exception, SystemExit):
        traceback.print_exc()
        return False
    finally:
        sys.stdout.flush()
    return True


def _report(set_up: Future[object]) -> None:
    """A worker that dies, or is stopped, while it starts shows in its task."""
    if not set_up.cancelled() and (error := set_up.exception()) and not isinstance(error, BrokenExecutor):
        traceback.print_exception(error)


def _new_worker(set_up: Callable[[], object]) -> ProcessPoolExecutor:
    """A pool of one, so that a worker which dies takes no other task with it."""
    worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_worker, (None,))
    worker.submit(set_up).add_done_callback(_report)
    return worker


def _stop_workers() -> None:
    children, deadline = multiprocessing.active_children(), time.monotonic() + GRACE_SECONDS
    for child in children:
        child.terminate()  # a stage saves a checkpoint, and returns
    while any(child.is_alive() for child in children) and time.monotonic() < deadline:
        time.sleep(0.1)
    for child in children:
        child.kill()


def run_tasks(
    tasks: Sequence[Task], jobs: int, logs: Path, set_up: Callable[[], object], seconds: float | None = None
) -> Timetable:
    """Of the ready tasks, the first in the list starts first. A failure holds up only its dependents.

    The `jobs` workers last, since importing torch takes longer than many a task. Each first calls `set_up`.
    After `seconds`, the tasks under way are asked to stop.
    """
    logs.mkdir(parents=True, exist_ok=True)
    start, timetable, waiting = time.monotonic(), Timetable(), list(tasks)
    idle = [_new_worker(set_up) for _ in range(jobs)]
    running: dict[Future[bool], tuple[Task, ProcessPoolExecutor, float]] = {}
    try:
        while (now := time.monotonic() - start) < (seconds or float("inf")):
            ready = [task for task in waiting if timetable.done.keys() >= set(task.after)]
            for task in ready[: len(idle)]:
                waiting.remove(task)
                worker = idle.pop()
                running[worker.submit(_perform, task.work, logs / f"{task.name}.log")] = task, worker, now
            if not running:
                break
            for future in wait(running, seconds and seconds - now, FIRST_COMPLETED).done:
                (task, worker, began), now = running.pop(future), time.monotonic() - start
                if not isinstance(future.exception(), BrokenExecutor) and future.result():
                    timetable.done[task.name] = round(began, 1), round(now, 1)
                    print(f"{now:5.0f} s  {task.name} took {now - began:.0f} s", flush=True)
                else:  # its CUDA context may be beyond use
                    (log := logs / f"{task.name}.log").touch()
                    timetable.failed[task.name] = log.read_text(errors="replace")[-1500:]
                    print(f"{now:5.0f} s  {task.name} failed; see {log}", flush=True)
                    worker.shutdown(wait=False)
                    worker = _new_worker(set_up)
                idle.append(worker)
    finally:
        for worker in (*idle, *(worker for _, worker, _ in running.values())):
            worker.shutdown(wait=False, cancel_futures=True)
        _stop_workers()
    return timetable

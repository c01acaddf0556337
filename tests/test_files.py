"""The one writer, among rivals, on a full disk and on a file system without locks."""

import errno
import fcntl
import os
import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file

from mvstride import files
from mvstride.files import locked, staged, write_text


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK], ids=["locks", "ENOSYS", "ENOLCK"])
def file_system(request, monkeypatch):
    def unsupported(*_):
        raise OSError(request.param, os.strerror(request.param))

    if request.param:
        monkeypatch.setattr(fcntl, "flock", unsupported)
        monkeypatch.setattr(fcntl, "lockf", unsupported)
        monkeypatch.setattr(files, "LEASE_SECONDS", 1.0)


def refuse():
    raise RuntimeError("busy")


def test_writers_take_turns_and_leave_only_the_file(tmp_path, file_system):
    write_text(counter := tmp_path / "count", "0")

    def add(_):
        with staged(counter) as partial:
            partial.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(200)))
    assert counter.read_text() == "200" and list(tmp_path.iterdir()) == [counter]


def test_a_held_lock_is_refused_and_a_released_one_is_free(tmp_path, file_system):
    def take():
        with locked(tmp_path / ".lock", refuse):
            return True

    with ThreadPoolExecutor(1) as thread:
        with locked(tmp_path / ".lock"), pytest.raises(RuntimeError, match="busy"):
            thread.submit(take).result()
        assert thread.submit(take).result()


def test_a_killed_writer_frees_the_name_although_its_forked_worker_lives_on(tmp_path):
    script = """
import os, pathlib, sys
from mvstride.files import staged
with staged(pathlib.Path(sys.argv[1])) as partial:
    partial.write_text("half")
    if not os.fork():
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    os.kill(os.getpid(), 9)
"""
    command = [sys.executable, "-c", script, tmp_path / "file"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert writer.wait() == -signal.SIGKILL and not (tmp_path / "file").exists()
        with locked(tmp_path / ".file.lock", refuse):
            pass
        write_text(tmp_path / "file", "whole")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_machines_that_do_not_see_each_others_locks_still_write_whole_files(tmp_path, monkeypatch):
    with staged(tmp_path / "file") as first:
        first.write_text("first")
        (tmp_path / ".file.lock").unlink()
        monkeypatch.setattr(socket, "gethostname", lambda: "another")
        monkeypatch.setattr(files, "locked", lambda path: files.ExitStack())
        write_text(tmp_path / "file", "second")
    assert (tmp_path / "file").read_text() == "first"


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o027, 0o640), (0o077, 0o600)])
def test_weights_are_as_readable_as_the_umask_allows(tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        with staged(tmp_path / "final") as partial:
            partial.mkdir()
            save_file({"weight": np.zeros(1)}, partial / "model.safetensors")
    finally:
        os.umask(before)
    assert (tmp_path / "final/model.safetensors").stat().st_mode & 0o777 == mode


def test_running_out_of_room_names_the_file_and_keeps_the_old_one(tmp_path):
    write_text(path := tmp_path / "score.json", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, limits[1]))
    try:
        with pytest.raises(OSError) as failure:
            write_text(path, "x" * (1 << 25))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.filename == str(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_durable_folder_syncs_its_own_files_and_not_what_it_links_to(tmp_path, monkeypatch):
    (base := tmp_path / "base").mkdir()
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    with staged(final := tmp_path / "final", durable=True) as partial:
        partial.mkdir()
        (partial / "weights").touch()
        (partial / "base").symlink_to(base)
    assert synced == [(final / "weights").stat().st_ino, final.stat().st_ino]

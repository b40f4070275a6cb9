"""`scan` in worker processes. A named pipe without data keeps a worker busy for as long as a test needs."""

import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from support import wait_until
from support.programs import parse_json_lines
from support.speech import HUMAN, RATE_HZ, SYNTHETIC, save_audio

PROGRAM = "from vishwatch import cli, parallel; parallel._count_cores = lambda: {}; cli.run_cli()"


@pytest.fixture
def start_scan():
    with contextlib.ExitStack() as stack:

        def start_process(*paths, core_count=2):
            command = [sys.executable, "-c", PROGRAM.format(core_count), "scan", "--json", *paths]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(command, start_new_session=True, **pipes))
            stack.callback(process.kill)
            return process

        yield start_process


@pytest.fixture
def pipes(tmp_path):
    for path in (paths := [tmp_path / "a.pipe", tmp_path / "b.pipe"]):
        os.mkfifo(path)
    return paths


@pytest.fixture
def wav(tmp_path):
    return save_audio(tmp_path / "synthetic.wav", SYNTHETIC).read_bytes()


@contextlib.contextmanager
def block_workers(process, pipes):
    """Yield the workers, and the write end of each pipe. Opening that waits for its reader."""
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(pipe.open("wb")) for pipe in pipes]
        workers = psutil.Process(process.pid).children()
        yield workers, writers
        wait_until(lambda: not any(map(is_running, workers)))


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_workers_give_the_output_of_one_process(start_scan, tmp_path):
    for index in range(70):  # Enough for chunks of two files.
        save_audio(tmp_path / f"{index:02}.wav", (HUMAN, SYNTHETIC)[index % 2][index * 1_000 :][: 2 * RATE_HZ])
    (tmp_path / "33.wav").write_bytes(b"")
    processes = [start_scan(tmp_path, tmp_path / "absent.wav", core_count=count) for count in (1, 2)]
    expected, actual = [(*process.communicate(timeout=120), process.returncode) for process in processes]
    assert actual == expected
    assert [index for index, line in enumerate(parse_json_lines(actual[0])) if "error" in line] == [33, 70]
    assert actual[1:] == (b"", 1)


def test_results_are_in_the_order_of_the_paths_when_a_later_pipe_ends_first(start_scan, pipes, wav):
    process = start_scan(*pipes)
    for pipe in reversed(pipes):
        pipe.write_bytes(wav)
    lines = parse_json_lines(process.communicate(timeout=120)[0])
    assert [(line["path"], line["verdict"]) for line in lines] == [(str(pipe), "synthetic") for pipe in pipes]


def test_a_worker_reads_stdin(start_scan, wav, tmp_path):
    stdout, _ = start_scan("/dev/stdin", tmp_path / "synthetic.wav").communicate(wav, timeout=120)
    assert [line["verdict"] for line in parse_json_lines(stdout)] == ["synthetic"] * 2


@pytest.mark.parametrize("core_count", [1, 2])
def test_ctrl_c_during_a_read_exits_without_output(core_count, start_scan, pipes, wav):
    process = start_scan(*pipes, core_count=core_count)
    with block_workers(process, pipes[:core_count]) as (_, writers):
        writers[0].write(wav[:-1_000])  # More than the pipe's capacity, so decoding has started.
        os.killpg(process.pid, signal.SIGINT)
        assert (*process.communicate(timeout=60), process.returncode) == (b"", b"", 130)


def test_a_closed_stdout_ends_the_workers(start_scan, pipes, wav):
    process = start_scan(*pipes)
    with block_workers(process, pipes) as (_, writers):
        process.stdout.close()
        writers[0].write(wav)
        writers[0].close()
        assert (process.wait(60), process.stderr.read()) == (1, b"")


def test_a_killed_parent_leaves_no_worker(start_scan, pipes):
    process = start_scan(*pipes)
    with block_workers(process, pipes) as (workers, _):
        assert len(workers) == 2
        process.kill()


def test_a_killed_worker_is_an_error_of_one_line(start_scan, pipes):
    process = start_scan(*pipes)
    with block_workers(process, pipes) as (workers, _):
        workers[0].kill()
        expected = b"vishwatch: a worker process crashed or was killed, so the results are incomplete\n"
        assert (*process.communicate(timeout=60), process.returncode) == (b"", expected, 1)

import json
import re
import subprocess
import sys
import threading
from pathlib import Path

from support import MessageLog

VISHWATCH = [sys.executable, "-m", "vishwatch"]


def run_vishwatch(*arguments, **options):
    return subprocess.run(
        [*VISHWATCH, *map(str, arguments)], capture_output=True, timeout=120, **{"text": True} | options
    )


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class Daemon:
    """A running `vishwatch`, and what it has printed so far."""

    def __init__(self, *arguments, program=VISHWATCH, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([*program, *map(str, arguments)], **pipes | options)
        self.messages, self.lines, self.log = MessageLog(), [], []
        self._readers = [threading.Thread(target=target, daemon=True) for target in (self._read_stdout, self._read_log)]
        for reader in self._readers:
            reader.start()

    def _read_stdout(self):
        for line in self.process.stdout or ():
            self.lines.append(line.decode())
            if line.startswith(b"{"):
                message = json.loads(line)
                self.messages.append((message.pop("type"), message))

    def _read_log(self):
        for line in self.process.stderr or ():
            self.log.append(line.decode())

    def write_stdin(self, pcm):
        self.process.stdin.write(pcm)
        self.process.stdin.flush()

    def read_status(self, field):
        """Return a number from /proc/PID/status: kB for memory."""
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])

    def wait_for_exit(self, timeout_s=30):
        status = self.process.wait(timeout_s)
        for reader in self._readers:
            reader.join()
        return status

    def kill(self):
        self.process.kill()
        self.wait_for_exit()

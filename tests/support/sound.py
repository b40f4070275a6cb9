import subprocess

from support import wait_until


class SoundServer:
    """A private PulseAudio. Its sinks `mic` and `desk` feed the PortAudio inputs `testmic` and `deskmic`, and
    the PortAudio output `loudspeaker` plays into `mic`."""

    def __init__(self, directory, monkeypatch):
        self._directory, self._players = directory, []
        (directory / ".asoundrc").write_text(
            "pcm.testmic { type pulse; device mic.monitor }\npcm.loudspeaker { type pulse; device mic }\n"
        )
        monkeypatch.setenv("HOME", str(directory))
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(directory))
        monkeypatch.setenv("PULSE_SERVER", f"unix:{directory}/socket")

    def __enter__(self):
        flags = ["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"]
        module = f"module-native-protocol-unix socket={self._directory}/socket auth-anonymous=1"
        self.process = subprocess.Popen(["pulseaudio", *flags, "-L", module], stderr=subprocess.DEVNULL)
        wait_until(lambda: subprocess.run(["pactl", "info"], capture_output=True).returncode == 0)
        return self

    def __exit__(self, *_):
        for process in (*self._players, self.process):
            process.kill()
            process.wait()

    def plug_microphone(self, rate_hz=48_000, name="mic"):
        if name != "mic":  # Unlike `testmic`, it is not listed before it is plugged in.
            with (self._directory / ".asoundrc").open("a") as file:
                file.write(f"pcm.{name}mic {{ type pulse; device {name}.monitor }}\n")
        settings = f"sink_name={name} rate={rate_hz} channels=2 format=s16le norewinds=1"
        self._module = self.run_pactl("load-module", "module-null-sink", *settings.split())

    def unplug_microphone(self):
        self.run_pactl("unload-module", self._module)

    def play_file(self, path, name="mic"):
        self._players.append(subprocess.Popen(["paplay", "-d", name, path], stderr=subprocess.DEVNULL))
        return self._players[-1]

    def run_pactl(self, *arguments):
        return subprocess.check_output(["pactl", *arguments], text=True).strip()

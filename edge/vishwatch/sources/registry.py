"""From a value of the `input` setting to a source."""

import pkgutil

from vishwatch.errors import UsageError
from vishwatch.settings import Settings, is_recording_path
from vishwatch.sources.base import Source
from vishwatch.sources.lossless import FileSource, StdinSource
from vishwatch.sources.microphone import MicrophoneSource

# By URL scheme, and imported only when used. Each class takes the URL and the settings.
_SOURCE_CLASSES = {
    "ari": "ari.source:AriSource",
    "aris": "ari.source:AriSource",
    "audiosocket": "audiosocket:AudioSocketSource",
    "bluetooth": "bluetooth:BluetoothSource",
    "capture": "capture:CaptureSource",
    "rtp": "rtp:RtpSource",
}


def create_source(name: str, settings: Settings) -> Source:
    scheme, separator, _ = name.partition("://")
    if not separator:
        if name == "-":
            return StdinSource("stdin", settings)
        return FileSource(name, settings) if is_recording_path(name) else MicrophoneSource(name)
    if scheme.lower() not in _SOURCE_CLASSES:
        raise UsageError(
            f"the input's scheme is not one of {', '.join(_SOURCE_CLASSES)}: pipe it through ffmpeg into `--input -`"
        )
    source: Source = pkgutil.resolve_name(f"{__package__}.{_SOURCE_CLASSES[scheme.lower()]}")(name, settings)
    return source

"""Each call in a packet capture through the detector."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from vishwatch.audio.byte_reader import READ_BYTES, ByteReader
from vishwatch.audio.chunk import Chunk
from vishwatch.core.model import Model
from vishwatch.errors import AudioError
from vishwatch.scanning import ChunkScanner, Report, add_warnings, merge_reports
from vishwatch.sources.base import AudioBlock, CallStarted, SourceItem
from vishwatch.sources.call_table import CallTable
from vishwatch.sources.captured_calls import read_capture

_MAX_CONCURRENT_CALLS = 1_024


def scan_capture(
    path: Path, model: Model, local_phones: Collection[str], on_progress: Callable[[float], None]
) -> list[Report]:
    """Return a report for each call, in order of their start. Where both parties are judged, each is a channel."""
    active: dict[int, tuple[CallStarted, ChunkScanner]] = {}
    parties: dict[str | None, list[Report]] = {}  # By call id.

    def handle_item(item: SourceItem) -> None:
        if isinstance(item, CallStarted):
            active[item.stream_id] = item, ChunkScanner(model)
            parties.setdefault(item.call_id, [])
        elif isinstance(item, AudioBlock):
            scanner = active[item.stream_id][1]
            scanner.add_chunk(Chunk(item.samples, item.rate_hz, item.start_s - scanner.duration_s))
        else:
            started, scanner = active.pop(item.stream_id)
            report = add_warnings(scanner.create_report(), [item.warning] if item.warning else [])
            duration_s = item.duration_s or report.duration_s
            parties[started.call_id].append(replace(report, duration_s=duration_s, caller=started.caller))

    with path.open("rb") as file:
        size_bytes = path.stat().st_size

        def read_block() -> bytes:
            on_progress(READ_BYTES / size_bytes)
            return file.read(READ_BYTES)

        calls = CallTable(str(path), handle_item, _MAX_CONCURRENT_CALLS)
        warning = read_capture(ByteReader(iter(read_block, b"")), calls, local_phones)
    if not parties:
        raise AudioError(warning or "it is a packet capture with no answered SIP call and no RTP audio")
    refusal = "parts of the capture were past the limits on calls and messages" if calls.refusal_count else None
    return [_merge_parties(call_id, reports, [warning, refusal]) for call_id, reports in parties.items()]


def _merge_parties(call_id: str | None, reports: list[Report], warnings: list[str | None]) -> Report:
    merged = merge_reports(reports, range(len(reports)))
    merged = add_warnings(merged, [*filter(None, warnings + [report.warning for report in reports])])
    return replace(merged, call_id=call_id, caller=reports[merged.worst.channel].caller)

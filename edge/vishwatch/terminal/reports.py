"""A scan's report as text, as a plot and as JSON-compatible values."""

import itertools
from collections import Counter
from typing import Any

from vishwatch.core.decision import ScoreAccumulator
from vishwatch.core.verdicts import Reason, Verdict
from vishwatch.scanning import Channel, Report
from vishwatch.terminal.text import escape_control_characters, format_duration

_MAX_LISTED_STRETCHES = 12
_BAR_CHARACTERS = "▁▂▃▄▅▆▇█"
_TICK_INTERVALS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)  # Then whole hours.
_REASON_TEXTS = {
    Reason.TOO_SHORT: "too short: there is under a second of speech. Get a longer recording",
    Reason.TOO_NOISY: "too noisy: the voice is too little above the noise. Record closer, or by cable",
    Reason.AMBIGUOUS: "the voice is not clearly one or the other. More speech, or a cleaner recording, may settle it",
}


def serialize_report(report: Report) -> dict[str, Any]:
    return _serialize_channel(report.worst) | {
        "alerts": [round(offset_s, 2) for offset_s in report.alerts],
        "cautions": [round(offset_s, 2) for offset_s in report.cautions],
        "duration_s": round(report.duration_s, 2),
        "channels": [_serialize_channel(channel) for channel in report.channels],
        "warning": report.warning,
        "call_id": report.call_id,
        "caller": report.caller,
    }


def _serialize_channel(channel: Channel) -> dict[str, Any]:
    return {
        "verdict": channel.verdict,
        "p_synthetic": None if channel.p_synthetic is None else round(channel.p_synthetic, 6),
        "reason": channel.reason,
        "speech_s": round(channel.speech_s, 2),
        "stretches_s": [[round(start_s, 2), round(end_s, 2)] for start_s, end_s in channel.stretches_s],
        "channel": channel.channel,
    }


def format_report(name: str, report: Report, plot_column_count: int = 0) -> str:
    if report.call_id:
        party = f" with {report.caller}" if report.caller else ""
        name += escape_control_characters(f", call {report.call_id}{party}, {format_duration(report.duration_s)}")
    is_multichannel = len(report.channels) > 1
    location = f", on {_format_channel_name(report, report.worst)}" if is_multichannel else ""
    lines = []
    for channel in report.channels:
        if is_multichannel:
            lines.append(f"{_format_channel_name(report, channel)}: {_format_verdict(channel)}")
        if channel.reason and channel.p_synthetic is not None:
            lines.append(f"why: {_explain_reason(report, channel, channel.reason)}")
        if channel.stretches_s:
            lines.append(_format_stretches(channel))
        if plot_column_count:
            lines += _plot_scores(channel, report.duration_s, plot_column_count)
            lines += _plot_time_axis(report.duration_s, plot_column_count)
    if report.verdict is Verdict.SYNTHETIC or report.cautions:
        lines.append("Before you act on this call, ring the person back on a number that you already know.")
    if report.warning:
        lines.append(f"warning: {report.warning}")
    return "\n  ".join([f"{name}: {_format_verdict(report.worst)}{location}", *lines])


def format_verdict_counts(verdict_counts: Counter[Verdict], error_count: int) -> str:
    counts = [f"{verdict_counts[verdict]} {verdict.replace('_', ' ')}" for verdict in reversed(Verdict)]
    if error_count:
        counts.append(f"{error_count} unreadable")
    file_count = verdict_counts.total() + error_count
    return f"{file_count} {'file' if file_count == 1 else 'files'}: {', '.join(counts)}"


def _format_verdict(channel: Channel) -> str:
    if (p_synthetic := channel.p_synthetic) is None:
        return "no speech" if channel.verdict is Verdict.NO_SPEECH else "not judged"
    speech = f"{channel.speech_s:.0f} s of speech"
    if channel.verdict is Verdict.UNCERTAIN:  # A probability near 0 or 1 would contradict the verdict.
        leans_synthetic = channel.reason is Reason.AMBIGUOUS and p_synthetic > 0.5
        return f"uncertain{', leaning synthetic' if leans_synthetic else ''} ({speech})"
    probability = "over 99%" if p_synthetic > 0.99 else "under 1%" if p_synthetic < 0.01 else f"{p_synthetic:.0%}"
    verdict = "SYNTHETIC voice" if channel.verdict is Verdict.SYNTHETIC else "sounds human, which is no proof"
    return f"{verdict} ({probability} likely synthetic; {speech})"


def _explain_reason(report: Report, channel: Channel, reason: Reason) -> str:
    """`ambiguous` covers several causes, because the enum is a fixed contract."""
    if reason is Reason.AMBIGUOUS and channel.stretches_s:
        return "part of the speech sounds synthetic, but too little for a verdict. Listen to that part"
    if reason is Reason.AMBIGUOUS and report.warning and (channel.p_synthetic or 0) <= 0.5:
        return "the file may hold speech that could not be read (see the warning). Get an intact copy, or export it"
    return _REASON_TEXTS[reason]


def _format_stretches(channel: Channel) -> str:
    spans = [
        f"{format_duration(start_s)}-{format_duration(end_s)}"
        for start_s, end_s in channel.stretches_s[:_MAX_LISTED_STRETCHES]
    ]
    omitted_count = len(channel.stretches_s) - len(spans)
    label = "synthetic" if channel.verdict is Verdict.SYNTHETIC else "sounds synthetic"
    return f"{label} at {', '.join(spans)}" + (f" and {omitted_count} more" if omitted_count else "")


def _format_channel_name(report: Report, channel: Channel) -> str:
    if report.call_id and len(report.channels) == 2:
        return ("the calling side", "the called side")[channel.channel]
    is_stereo = [item.channel for item in report.channels] == [0, 1]
    return ("the left", "the right")[channel.channel] if is_stereo else f"channel {channel.channel}"


def _plot_scores(channel: Channel, duration_s: float, column_count: int) -> list[str]:
    """Taller bars are more likely synthetic, dots are silence, and carets mark the synthetic stretches."""

    def get_columns(start_s: float, end_s: float) -> range:
        first = min(int(start_s / duration_s * column_count), column_count - 1)
        return range(first, max(first + 1, min(round(end_s / duration_s * column_count), column_count)))

    accumulators = [ScoreAccumulator() for _ in range(column_count)]
    for segment in channel.segments:
        for column in get_columns(segment.start_s, segment.end_s):
            accumulators[column].add_score(segment.score)
    bars = "".join(
        _BAR_CHARACTERS[min(int(accumulator.p_synthetic * 8), 7)] if accumulator.weight_s else "·"
        for accumulator in accumulators
    )
    marked_columns = {column for stretch in channel.stretches_s for column in get_columns(*stretch)}
    marks = "".join("^" if column in marked_columns else " " for column in range(column_count)).rstrip()
    return [bars, marks] if marks else [bars]


def _plot_time_axis(duration_s: float, column_count: int) -> list[str]:
    """Each label starts at its tick."""
    min_interval_s = (len(format_duration(duration_s)) + 3) * duration_s / column_count
    intervals_s = itertools.chain(_TICK_INTERVALS_S, itertools.count(3600, 3600))
    interval_s = next(interval_s for interval_s in intervals_s if interval_s >= min_interval_s)
    axis, labels = ["─"] * column_count, ""
    for offset_s in range(0, int(duration_s) + 1, interval_s):
        column, label = int(offset_s / duration_s * column_count), format_duration(offset_s)
        if column + len(label) <= column_count:
            axis[column], labels = "┬", labels.ljust(column) + label
    return ["".join(axis), labels]

"""The live view of a dashboard."""

from collections.abc import Callable

from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from vishwatch.terminal.dashboard import CallState, DashboardState, NodeState
from vishwatch.terminal.text import format_number

_BAR_CELLS = 10
_MAX_VISIBLE_CALLS = 8
_STYLES = {"synthetic": "bold red", "uncertain": "yellow", "human": "green", "online": "green", "ok": "green"}
_STYLES |= dict.fromkeys(("offline", "missing", "busy", "silent", "clipping"), "bold red")


def create_live_view(dashboard: DashboardState, before_render: Callable[[], None] = lambda: None) -> Live:
    def render_frame() -> Group:
        before_render()
        return render_dashboard(dashboard)

    return Live(get_renderable=render_frame, refresh_per_second=2)


def render_dashboard(dashboard: DashboardState) -> Group:
    nodes = Table("Node", "Online", "Microphone", "Level", "Verdict", "Score", "Latency", box=None, pad_edge=False)
    for name, node in sorted(dashboard.nodes.copy().items()):
        nodes.add_row(Text(name, "bold white on red" if node.is_alerting else "bold"), *_render_node(node))
    alerts = [Text(alert, "red") for alert in reversed(dashboard.alerts.copy())] or [Text("none", "dim")]
    calls = _render_calls([*dashboard.calls.copy().values()])
    return Group(nodes, Text("\nCalls", "bold"), calls, Text("\nRecent alerts", "bold"), *alerts)


def _render_status(status: str) -> Text:
    return Text(status or "-", _STYLES.get(status, "dim"))


def _render_node(node: NodeState) -> list[Text]:
    if node.availability == "offline":  # Its last state no longer holds.
        return [_render_status(node.availability)]
    filled_cells = round(_BAR_CELLS * min(max(node.p_synthetic or 0, 0), 1))
    score = f"{'█' * filled_cells}{'░' * (_BAR_CELLS - filled_cells)} {format_number(node.p_synthetic, '.2f')}"
    return [
        _render_status(node.availability).append(node.output_problems, "bold red"),
        _render_status(node.microphone),
        Text(format_number(node.level_dbfs, ".0f", " dBFS")),
        _render_status(node.verdict),
        Text(score, _STYLES.get(node.verdict, "dim")),
        Text(format_number(node.latency_ms, ".0f", " ms")),
    ]


def _render_calls(calls: list[CallState]) -> RenderableType:
    """Active calls first, and among them those with an alert; then the newest."""
    table = Table(box=None, pad_edge=False, show_header=False)
    ranked = sorted(calls, key=lambda call: (call.is_active, call.is_active and call.has_alert))[::-1]
    for call in ranked[:_MAX_VISIBLE_CALLS]:
        cells = call.local_time, call.node, call.caller or call.source, "active" if call.is_active else "ended"
        table.add_row(*map(Text, cells), _render_status(call.verdict), Text("ALERT" * call.has_alert, "bold red"))
    return table if calls else Text("none", "dim")

import json
from argparse import Namespace
from typing import Any

from vishwatch import bundle
from vishwatch.core.model import Model
from vishwatch.daemon import machine
from vishwatch.diagnostics import speed
from vishwatch.diagnostics.call_load import measure_call_load
from vishwatch.terminal.progress import show_progress
from vishwatch.terminal.text import escape_control_characters, format_number

_TIGHT_PER_PACED_S = 20
_STAGES = {"gate_ms": "gate", "features_ms": "features", "inference_ms": "inference", "total_ms": "whole window"}
_TOTALS = {
    "predictions_1000_ms": "1,000 predictions, ms",
    "peak_memory_mb": "peak memory, MB",
    "start_up_s": "start to first verdict, s",
    "size_mb": "model size, MB",
}
_CALL_LOAD_ROWS = {
    "calls_judged": "calls judged",
    "core_percent": "share of one core, %",
    "cpu_ms_per_s": "CPU ms per second of a call",
    "estimated_max_calls": "calls that would fill one core",
    "dropped_audio_s": "dropped audio, s",
    "peak_memory_mb": "peak memory, MB",
}


def main(options: Namespace) -> None:
    names = options.model or ([bundle.DEFAULT_MODEL] if options.calls else bundle.MODEL_NAMES)
    models, results = {name: Model.load(name) for name in names}, {}
    with show_progress("Timing", len(models)) as advance:
        for name, model in models.items():
            if options.calls:
                results[name] = measure_call_load(name, options.calls, speed.load_sample_speech(options.seconds))
            else:
                results[name] = _measure_model(name, model, options.seconds)
            advance(1)
    board = {
        "board": machine.read_board_name(),
        "temperature_c": machine.read_temperature_c(),
        "throttled": machine.is_throttled(),
    }
    if options.json:
        print(json.dumps(board | {"models": results}))
        return
    throttling = {True: "THROTTLED: check cooling and power", False: "not throttled", None: "throttling unknown"}
    temperature = "temperature unknown" if board["temperature_c"] is None else f"{board['temperature_c']} °C"
    print(f"{board['board'] or 'Unknown board'}, {temperature}, {throttling[machine.is_throttled()]}")
    for name, model_results in results.items():
        (_print_call_load if options.calls else _print_table)(escape_control_characters(name), model_results)
        print(f"Does this board keep up? {'Yes' if model_results['keeps_up'] else 'No'}.")


def _measure_model(name: str, model: Model, paced_s: int) -> dict[str, Any]:
    audio = speed.load_sample_speech(paced_s)
    tight = speed.time_stream(model, speed.load_sample_speech(min(_TIGHT_PER_PACED_S * paced_s, 1_000)), paced=False)
    paced = speed.time_stream(model, audio, paced=True)
    return {
        "tight": tight,
        "paced": paced,
        "predictions_1000_ms": speed.time_predictions_ms(model, audio),
        **speed.measure_cold_start(name, audio),
        "size_mb": round(bundle.get_model_path(name).stat().st_size / 1e6, 2),
        "keeps_up": speed.is_real_time(model, paced),
    }


def _print_table(name: str, results: dict[str, Any]) -> None:
    runs = results["tight"], results["paced"]
    print(f"\n{name:26}{'tight loop: p50    p95    p99':>30}{'paced: p50    p95    p99':>26}")
    for key, stage in _STAGES.items():
        tight, paced = ("".join(f"{format_number(value, '.2f'):>7}" for value in run[key].values()) for run in runs)
        print(f"{stage + ', ms':26}{tight:>30}{paced:>26}")
    print(f"{'share of one core, %':26}{runs[0]['core_percent']:16.2f}{runs[1]['core_percent']:26.2f}")
    for key, title in _TOTALS.items():
        print(f"{title:26}{format_number(results[key], '.2f'):>16}")


def _print_call_load(name: str, results: dict[str, Any]) -> None:
    print(f"\n{name}, {results['calls']} calls at once")
    for key, title in _CALL_LOAD_ROWS.items():
        print(f"{title:34}{format_number(results[key], 'g'):>8}")
    print(f"{'last packet to verdict, p99 ms':34}{format_number(results['latency_ms']['p99'], '.0f'):>8}")

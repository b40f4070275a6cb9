from argparse import Namespace
from dataclasses import replace
from typing import Any

from vishwatch.core.model import Model
from vishwatch.core.verdicts import DEFAULT_SENSITIVITY, SENSITIVITIES
from vishwatch.errors import UsageError
from vishwatch_training.commands.shared import create_workers, read_model_bytes, select_clips
from vishwatch_training.data.clips import HUMAN, SYNTHETIC, TEST
from vishwatch_training.evaluation.call_rates import group_by_scenario, measure_handovers, measure_rates
from vishwatch_training.evaluation.calls import score_calls
from vishwatch_training.report.files import write_results
from vishwatch_training.report.tables import format_percent
from vishwatch_training.report.terminal import print_table


def main(options: Namespace) -> None:
    stored = read_model_bytes(options.model)
    calls = score_calls(stored, select_clips(options, TEST), create_workers(options, options.out))
    timelines = {label: group_by_scenario(calls, label) for label in (HUMAN, SYNTHETIC)}
    if not timelines[HUMAN]:
        raise UsageError(f"{options.input} has no human speech that can be read: add some")
    results: dict[str, dict[str, Any]] = {}
    stored_thresholds = Model(stored).metadata.thresholds
    for sensitivity in SENSITIVITIES if stored_thresholds.call_rule else [DEFAULT_SENSITIVITY]:
        thresholds = replace(stored_thresholds, sensitivity=sensitivity)
        results[sensitivity] = {
            label: {scenario: measure_rates(group, thresholds) for scenario, group in scenarios.items()}
            for label, scenarios in timelines.items()
        } | {"handover": measure_handovers(calls, thresholds)}
    write_results(options.out, {"sensitivities": results})
    for sensitivity, result in results.items():
        print_table(
            f"Human calls at sensitivity {sensitivity}, with upper bounds at 95%",
            ["", "Calls", "Hours", "Warned", "Max %", "Alerted", "Max %", "Max per hour"],
            ([scenario, *_format_rates(rates)] for scenario, rates in result[HUMAN].items()),
        )


def _format_rates(rates: dict[str, Any]) -> list[str]:
    return [
        str(rates["calls"]),
        f"{rates['hours']:.1f}",
        str(rates["warned"]),
        format_percent(rates["max_warned_fraction_95"]),
        str(rates["alerted"]),
        format_percent(rates["max_alerted_fraction_95"]),
        f"{rates['max_alerted_per_hour_95']:.2f}",
    ]

from argparse import Namespace
from pathlib import Path

from vishwatch import bundle
from vishwatch.audio.directories import find_audio_files
from vishwatch.errors import UsageError
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.commands.shared import create_workers
from vishwatch_training.data import splits
from vishwatch_training.data.audit import audit_clips
from vishwatch_training.data.clips import NO_SPEECH, TRAIN, Clip, require_both_classes
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.evaluation import cross_dataset
from vishwatch_training.report.publish import publish_report
from vishwatch_training.report.tables import build_figure_table, format_mean_and_std
from vishwatch_training.report.terminal import print_table


def main(options: Namespace) -> None:
    named = [_parse_corpus_argument(text) for text in (*options.train, *options.test)]
    if len(dict(named)) < len(named):
        raise UsageError("two corpora have the same name: give each as NAME=PATH")
    corpora = {name: read_clips(path) for name, path in named}
    noises = [clip for clips in corpora.values() for clip in clips if clip.label == NO_SPEECH]
    if options.noise:
        noises = [Clip(path, NO_SPEECH) for path in find_audio_files(options.noise)]
    trained_on = {}
    for name, _ in named[: len(options.train)]:
        require_both_classes(splits.select_split(corpora[name], TRAIN), f"the training part of {name}", splits.FOLDS)
        trained_on[name] = cross_dataset.assign_test_split(corpora[name], options.seed)
    tests = {name: cross_dataset.select_test_clips(clips) for name, clips in (corpora | trained_on).items()}

    workers = create_workers(options, options.out)
    findings = [f"{name}: {finding}" for name, clips in trained_on.items() for finding in audit_clips(clips, workers)]
    protocol = cross_dataset.Protocol(
        list(dict.fromkeys(options.models or bundle.MODEL_NAMES[1:])),
        options.trials,
        options.clips,
        options.steps,
        options.seed,
        Backgrounds.from_clips(workers.select_readable(noises)),
        workers,
        options.out / "networks",
    )
    table, outcomes = protocol.run_trials(trained_on, tests)
    results: dict[str, object] = {"trials": options.trials, "cross_dataset": table, "audit": findings}
    figures = {name: outcome.compute_figures() for name, outcome in outcomes.items()}
    results["other_corpora"] = figures
    publish_report(
        options.out,
        "The cross-dataset protocol",
        results,
        outcomes,
        [build_figure_table("First trial", figures)] if figures else [],
    )
    for model, by_corpus in table.items():
        rows = (
            [corpus, *(format_mean_and_std(cell["accuracy"]) for cell in row.values())]
            for corpus, row in by_corpus.items()
        )
        print_table(f"{model}: accuracy in percent over {options.trials} trials", ["Trained on", *tests], rows)


def _parse_corpus_argument(text: str) -> tuple[str, Path]:
    name, equals, path = text.partition("=")
    return (name, Path(path)) if equals and not Path(text).exists() else (Path(text).absolute().stem, Path(text))

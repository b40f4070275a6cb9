"""`vishwatch-train`. Nothing heavy is imported until a command runs."""

import contextlib
import importlib
import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path

from vishwatch import bundle
from vishwatch.errors import UsageError
from vishwatch.terminal.program import Parser, make_float_parser, make_integer_parser, run_program

_CONDITIONS = ("clean", "phone", "room")
_EXTRAS = {"torch": "cnn", "onnxscript": "cnn", "dask": "dask", "distributed": "dask"}
_GENERATOR_PACKAGES = {name: name for name in ("pyworld", "transformers", "piper_tts", "huggingface_hub")}
_SUPPRESSOR_MODELS = {
    "rnnoise": "librnnoise.so from xiph/rnnoise 0.2",
    "arnndn": "an .rnnn file from GregorR/rnnoise-models",
    "gtcrn": "gtcrn_simple.onnx from Xiaobin-Rong/gtcrn",
    "dtln": "the directory pretrained_model from breizhn/DTLN",
}


def _parse_fake_count(text: str) -> tuple[str, int]:
    generator, _, count = text.partition("=")
    if not count.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not GENERATOR=COUNT, such as unit-selection=1000")
    return generator, int(count)


def _build_parser() -> ArgumentParser:
    parser = Parser(prog="vishwatch-train", description="Train and measure detectors of synthetic speech.")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(
        name: str, summary: str, out: str, source: str = "a manifest or a corpus's directory"
    ) -> ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        if source:
            subparser.add_argument("input", type=Path, metavar="INPUT", help=source)
        subparser.add_argument("--out", type=Path, required=True, metavar=out, help="where the result goes")
        subparser.add_argument(
            "--jobs", type=make_integer_parser(1), default=-1, metavar="N", help="processes (default: one a core)"
        )
        subparser.add_argument(
            "--cache", type=Path, metavar="DIR", help="for finished work (default: beside the result)"
        )
        subparser.add_argument(
            "--dask", metavar="ADDRESS", help="spread the work over the Dask cluster with this scheduler"
        )
        return subparser

    def add_model_command(name: str, summary: str, out: str = "DIR") -> ArgumentParser:
        subparser = add_command(name, summary, out)
        subparser.add_argument(
            "--model", default=bundle.DEFAULT_MODEL, metavar="NAME_OR_FILE", help="default: %(default)s"
        )
        subparser.add_argument("--split", choices=["train", "validation", "test"], help="the part of INPUT to use")
        return subparser

    run = add_command("run", "train and calibrate a model as a run file specifies", "FILE", "")
    run.add_argument("run_file", type=Path, metavar="RUN.toml")

    fit = add_command("fit", "train and calibrate a model for `vishwatch run --model`", "FILE")
    fit.add_argument(
        "--model", default="cnn", metavar="NAME", help="cnn (the default), hybrid, mfcc, fft, gate or room"
    )
    fit.add_argument("--from", dest="base", metavar="NAME_OR_FILE", help="fine-tune this network")
    fit.add_argument(
        "--steps", type=make_integer_parser(1), metavar="N", help="for a network (default: 40000; with --from, 500)"
    )
    fit.add_argument(
        "--learning-rate",
        type=make_float_parser(0.1, example=0.0007),
        metavar="RATE",
        help="at its peak (default: 0.002; with --from, 0.0002)",
    )
    fit.add_argument(
        "--keep",
        type=make_float_parser(1, example=0.5),
        default=0.0,
        metavar="SHARE",
        help="with --from, blend this share of its weights into the result (default: none)",
    )
    fit.add_argument(
        "--sharpness-aware", action="store_true", help="for a network: slower steps that carry over better"
    )
    fit.add_argument("--seed", type=make_integer_parser(0), default=0)

    add_model_command(
        "calibrate", "set a model's probabilities and thresholds anew, on clips it was not trained on", "FILE"
    )

    compare = add_command(
        "compare",
        "the seed protocol: mfcc, fft and hybrid over five folds",
        "DIR",
        "a manifest, a corpus's directory or a table of features",
    )
    compare.add_argument("--test", type=Path, metavar="INPUT", help="also try each model on this other input")
    compare.add_argument("--export", action="store_true", help="also train the selected model for the daemon")

    cross = add_command("cross-eval", "the cross-dataset protocol: train on each corpus, test on all", "DIR", "")
    corpora = {"nargs": "+", "action": "extend", "default": [], "metavar": "[NAME=]INPUT"}
    cross.add_argument("--train", required=True, help="corpora to train and test on", **corpora)  # type: ignore[arg-type]
    cross.add_argument("--test", help="corpora to test on only; they may be all fake", **corpora)  # type: ignore[arg-type]
    cross.add_argument("--models", nargs="+", choices=bundle.MODEL_NAMES, help="default: hybrid mfcc fft")
    cross.add_argument("--trials", type=make_integer_parser(1), default=5, metavar="N", help="default: %(default)s")
    cross.add_argument(
        "--clips", type=make_integer_parser(2), default=8_000, metavar="N", help="most for a trial (default: 8000)"
    )
    cross.add_argument(
        "--steps", type=make_integer_parser(1), default=4_000, metavar="N", help="for the cnn (default: 4000)"
    )
    cross.add_argument("--noise", type=Path, metavar="DIR", help="recordings of noise and music to mix in")
    cross.add_argument("--seed", type=make_integer_parser(0), default=0)

    evaluate = add_model_command("evaluate", "score a finished model, and write ASVspoof-style score files")
    evaluate.add_argument("--conditions", nargs="+", choices=_CONDITIONS, default=["clean"], help="default: clean")
    evaluate.add_argument(
        "--seconds", type=make_integer_parser(1), default=5, metavar="N", help="of each clip (default: 5)"
    )

    evade = add_model_command(
        "evade", "measure what noise, speed, pitch, re-encoding and a gradient attack do to a model"
    )
    evade.add_argument(
        "--clips", type=make_integer_parser(2), default=400, metavar="N", help="most to use (default: 400)"
    )

    add_model_command("false-alerts", "count cautions and alerts in simulated calls of one voice each")

    prepare = add_command("prepare", "build training data from clones: gather, make-fakes and join", "DIR", "")
    gather = add_command("gather", "cut labelled clips out of clones of public repositories", "DIR", "")
    for subparser in (prepare, gather):
        subparser.add_argument("clones", type=Path, metavar="CLONES", help="holds each clone in a directory owner+name")
        subparser.add_argument(
            "--rules",
            type=Path,
            nargs="+",
            default=[],
            metavar="NAME_OR_FILE",
            help="CSV files, or labels, pool or callers (default: labels pool)",
        )
    prepare.add_argument("--fakes", type=_parse_fake_count, nargs="+", default=[], metavar="GENERATOR=COUNT")

    fakes = add_command("make-fakes", "generate synthetic clips by resynthesis or with a small TTS voice", "DIR")
    fakes.add_argument(
        "generator",
        metavar="GENERATOR",
        help="unit-selection, griffin-lim, world, parametric, spectral-filter, mimi, "
        "piper-ljspeech, piper-cori, espeak-ng or flite",
    )
    fakes.add_argument("count", type=make_integer_parser(1), metavar="COUNT")

    denoise = add_command("denoise", "copy clips with noise added, and then removed by a neural suppressor", "DIR")
    denoise.add_argument("suppressor", choices=_SUPPRESSOR_MODELS)
    denoise.add_argument(
        "model", type=Path, metavar="MODEL", help="; ".join(map(": ".join, _SUPPRESSOR_MODELS.items()))
    )
    denoise.add_argument("--split", choices=["train", "validation", "test"], default="train", help="default: train")
    denoise.add_argument(
        "--clips", type=make_integer_parser(1), default=2_000, metavar="N", help="most to copy (default: 2000)"
    )
    denoise.add_argument("--callers", action="store_true", help="copy a minute of each human speaker, not single clips")
    denoise.add_argument("--seed", type=make_integer_parser(0), default=0)
    denoise.add_argument("--snr-db", type=float, nargs=2, default=(6, 32), metavar=("MIN", "MAX"))

    join = add_command("join", "join manifests, without recordings that would be in two splits", "MANIFEST", "")
    join.add_argument("inputs", type=Path, nargs="+", metavar="INPUT")
    return parser


def _run_command(options: Namespace) -> None:
    try:
        with contextlib.ExitStack() as stack:
            command = importlib.import_module(f"vishwatch_training.commands.{options.command.replace('-', '_')}")
            if options.dask:
                import joblib
                from distributed import Client

                stack.enter_context(Client(options.dask, timeout="10s"))  # type: ignore[no-untyped-call]
                stack.enter_context(joblib.parallel_config("dask"))
                options.jobs = -1
            command.main(options)
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        requirement = _GENERATOR_PACKAGES.get(package, f"'.[{_EXTRAS.get(package, 'train')}]'")
        raise UsageError(
            f"{error.name} is missing: run `pip install {requirement}` in vishwatch's directory"
        ) from error


def main(arguments: Sequence[str] | None = None) -> int:
    return run_program(_build_parser(), _run_command, arguments)


def program() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Dying at once would leave the workers behind.
    return main()

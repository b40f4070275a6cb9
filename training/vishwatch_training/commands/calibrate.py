from argparse import Namespace

import onnx

from vishwatch.core.model import Model
from vishwatch_training import model_files
from vishwatch_training.commands.shared import create_workers, get_work_directory, read_model_bytes, select_clips
from vishwatch_training.data import splits
from vishwatch_training.data.clips import VALIDATION, require_both_classes
from vishwatch_training.report.comparison import report_comparison
from vishwatch_training.trainer.config import ValidationConfig
from vishwatch_training.trainer.pipeline import calibrate_model


def main(options: Namespace) -> None:
    base_bytes, clips = read_model_bytes(options.model), select_clips(options, VALIDATION)
    require_both_classes(clips, str(options.input))
    workers = create_workers(options, work_directory := get_work_directory(options.out))
    model_bytes = calibrate_model(onnx.load_from_string(base_bytes), Model(base_bytes).metadata, clips, workers)
    model_files.save_model(model_bytes, options.out, max_bytes=len(model_bytes))  # The weights are unchanged.
    report_comparison(
        model_bytes,
        base_bytes,
        splits.sample_each_label(clips, ValidationConfig().clips // 2, 0),
        {},
        work_directory,
        workers,
    )
    print(f"Wrote {options.out}. Use it with: vishwatch run --model {options.out}")

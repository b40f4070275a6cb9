from argparse import Namespace

from vishwatch_training import model_files
from vishwatch_training.commands.shared import create_workers, get_work_directory, read_model_bytes
from vishwatch_training.data import splits
from vishwatch_training.data.audit import audit_clips
from vishwatch_training.data.clips import VALIDATION
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.preparation.pipeline import prepare_clips
from vishwatch_training.report.comparison import report_comparison
from vishwatch_training.report.files import write_results
from vishwatch_training.trainer import pipeline
from vishwatch_training.trainer.config import RunConfig, read_run_file


def main(options: Namespace) -> None:
    execute_run(read_run_file(options.run_file), options)


def execute_run(config: RunConfig, options: Namespace) -> None:
    pipeline.check_config(config)
    data, work_directory = config.data, get_work_directory(options.out)
    clips = [clip for path in data.inputs for clip in read_clips(path)]
    workers = create_workers(options, work_directory)
    if data.clones:
        clips = prepare_clips(data.clones, data.rules, data.fakes, clips, work_directory / "data", workers)
    clips = pipeline.assign_validation_split(clips, config.seed)
    results: dict[str, object] = {"run": config.to_dict(), "audit": audit_clips(clips, workers)}
    base_bytes = read_model_bytes(config.network.base) if config.network.base else None  # --out may overwrite it.
    trained = pipeline.train_model(clips, config, work_directory, workers)
    model_files.save_model(trained.model_bytes, options.out, config.network.max_bytes)
    results["history"] = trained.history
    if trained.is_detector:
        validation_clips = splits.sample_each_label(
            splits.select_split(clips, VALIDATION), config.validation.clips // 2, 0
        )
        report_comparison(trained.model_bytes, base_bytes, validation_clips, results, work_directory, workers)
        print(f"Wrote {options.out}. Use it with: vishwatch run --model {options.out}")
    else:
        write_results(work_directory, results)

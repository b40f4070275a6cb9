"""The hash that names a run's checkpoints."""

from collections.abc import Sequence

import joblib
from msgspec.structs import replace

from vishwatch import bundle
from vishwatch_training.augment.effects import Effect
from vishwatch_training.data.clips import Clip
from vishwatch_training.data.workers import compute_code_digest, get_file_stamp
from vishwatch_training.trainer.config import RunConfig


def compute_run_key(clips: Sequence[Clip], config: RunConfig, effect: Effect | None = None) -> str:
    """Hash the configuration, the code and the data.

    `steps` and `keep` are left out, because they do not affect the checkpoints that runs share.
    """
    settings = replace(config, optimizer=replace(config.optimizer, steps=None, keep=0.0)).to_dict()
    model_paths = [
        file for path in config.augmentation.suppressors.values() for file in (path, *sorted(path.glob("*")))
    ]
    stamps = [get_file_stamp(str(path)) for path in (*(clip.path for clip in clips), *model_paths)]
    models = filter(None, (config.network.base, *config.loss.teachers))
    model_bytes = [bundle.get_model_path(model).read_bytes() for model in models]
    return str(joblib.hash((repr((settings, clips, stamps)), model_bytes, effect, compute_code_digest())))

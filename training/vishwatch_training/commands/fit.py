from argparse import Namespace

from vishwatch_training.commands.run import execute_run
from vishwatch_training.trainer.config import FORMAT_VERSION, DataConfig, NetworkConfig, OptimizerConfig, RunConfig


def main(options: Namespace) -> None:
    """The flags are a short form of a run file."""
    optimizer = OptimizerConfig(
        options.steps, options.learning_rate, sharpness_aware=options.sharpness_aware, keep=options.keep
    )
    network = NetworkConfig(options.model, options.base)
    execute_run(
        RunConfig(FORMAT_VERSION, options.seed, DataConfig((options.input,)), network, optimizer=optimizer), options
    )

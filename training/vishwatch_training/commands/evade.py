from argparse import Namespace

from vishwatch import bundle
from vishwatch.core.decision import RECENT_SPEECH_S
from vishwatch.core.features import LOG_MEL
from vishwatch.core.model import Model
from vishwatch_training.augment.effects import Effect
from vishwatch_training.commands.shared import create_workers, read_model_bytes, select_clips
from vishwatch_training.data import splits
from vishwatch_training.data.clips import HUMAN, NO_SPEECH, SYNTHETIC, TEST, require_both_classes
from vishwatch_training.evaluation.evasion import build_signal_attacks
from vishwatch_training.evaluation.scoring import ClipScorer
from vishwatch_training.evaluation.verdicts import JudgedClip, VerdictOutcomes
from vishwatch_training.report.files import write_results
from vishwatch_training.report.tables import format_figure
from vishwatch_training.report.terminal import print_table


def main(options: Namespace) -> None:
    model_bytes, clips = read_model_bytes(options.model), select_clips(options, TEST)
    require_both_classes(clips, str(options.input))
    workers, sampled = create_workers(options, options.out), splits.sample_balanced(clips, options.clips, 0)
    noises = workers.select_readable([clip for clip in clips if clip.label == NO_SPEECH])
    attacks: dict[str, Effect | None] = {"none": None, **build_signal_attacks(noises)}
    if (metadata := Model(model_bytes).metadata).features is LOG_MEL:
        from vishwatch_training.evaluation.gradient_attack import build_gradient_attacks

        attacks |= build_gradient_attacks(bundle.get_model_path(options.model), metadata.name)

    def judge_class(label: str, title: str, attack: Effect | None) -> list[JudgedClip]:
        job, members = ClipScorer([model_bytes], attack).judge_clip, [clip for clip in sampled if clip.label == label]
        return [(clip, judgement) for clip, (judgement,) in workers.map_clips(job, members, title, RECENT_SPEECH_S)]

    humans = judge_class(HUMAN, "humans", None)
    results = {
        title: VerdictOutcomes.from_judgements(humans + judge_class(SYNTHETIC, title, attack)).compute_figures()
        for title, attack in attacks.items()
    }
    write_results(options.out, {"attacks": results})
    print_table(
        "Altered synthetic clips against unaltered humans: percent (count/total, 95% interval)",
        ["", "EER", "Caught", "Called human"],
        (
            [title, *(format_figure(figures, name) for name in ("eer", "caught", "false_trust"))]
            for title, figures in results.items()
        ),
    )

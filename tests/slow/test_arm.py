import json

import pytest
import soxr

from support.arm import CORES, EmulatedArm
from support.programs import run_vishwatch
from support.speech import CALL, RATE_HZ, save_audio
from vishwatch.bundle import MODEL_NAMES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def arm(tmp_path_factory, wheel):
    return EmulatedArm(tmp_path_factory.mktemp("arm"), wheel)


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("model", MODEL_NAMES)
def test_an_emulated_pi_gives_the_scores_of_x86(core, model, arm, tmp_path):
    call = save_audio(tmp_path / "call.flac", soxr.resample(CALL[9 * RATE_HZ : 16 * RATE_HZ], RATE_HZ, 48_000), 48_000)
    arguments = ["run", "--json", "--model", model, "--input", call]

    def parse_scores(stdout):
        return [line["p_synthetic"] for line in map(json.loads, stdout.splitlines()) if line["type"] == "verdict"]

    native, emulated = (
        parse_scores(run_vishwatch(*arguments).stdout),
        parse_scores(arm.run_python(core, "-m", "vishwatch", *arguments).stdout),
    )
    print(f"{core} {model}: largest difference {max(abs(a - b) for a, b in zip(native, emulated, strict=True)):.4f}")
    assert emulated == pytest.approx(native, abs=0.02 if model == "cnn" else 1e-3)  # 8 bits amplify rounding.

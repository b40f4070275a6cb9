import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.slow
# The harness leaves habluetooth open, but patches the insides of the version that Home Assistant runs with.
HARNESS = ["pytest-homeassistant-custom-component==0.13.375", "habluetooth==7.1.2"]


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is needed, to get Home Assistant's Python")
def test_home_assistant_creates_every_entity_and_an_alert_turns_the_sensor_on(broker, tmp_path):
    python = tmp_path / "python" / "bin" / "python"
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", python.parents[1], "-c", "conda-forge", "python=3.14", "pip"], check=True
    )
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *HARNESS], check=True)
    shutil.copy(Path(__file__).with_name("in_home_assistant.py"), tmp_path / "test_inside.py")
    variables = {"BROKER_PORT": str(broker.port), "DAEMON_PYTHON": sys.executable, "CHECKOUT": str(ROOT)}
    command = [python, "-m", "pytest", "-q", "-o", "asyncio_mode=auto", "test_inside.py"]
    assert subprocess.run(command, cwd=tmp_path, env=os.environ | variables).returncode == 0

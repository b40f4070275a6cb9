import subprocess
import sys

import pytest

from support import ROOT


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", directory, ROOT], check=True)
    return next(directory.glob("*.whl"))

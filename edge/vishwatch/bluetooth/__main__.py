"""`python -m vishwatch.bluetooth CARD`: the carrier, as vishwatch-bluetooth.service runs it."""

import asyncio
import sys
from pathlib import Path

from vishwatch.bluetooth.carrier import run_carrier
from vishwatch.terminal.program import Parser, run_program

parser = Parser(prog="vishwatch-bluetooth", description="Carries a paired phone's calls to and from a speakerphone.")
parser.add_argument("card", help="the speakerphone's ALSA card id")
sys.exit(run_program(parser, lambda options: asyncio.run(run_carrier(Path("/proc/asound", options.card))), None))

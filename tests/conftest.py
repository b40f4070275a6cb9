import logging
import os

import pytest
from hypothesis import settings

from support.broker import Mosquitto, Subscriber
from support.http import RecordingServer
from support.programs import Daemon
from support.sound import SoundServer
from vishwatch import Model
from vishwatch.logs import RateLimitFilter

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("VISHWATCH_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for logger in logging.root.manager.loggerDict.values():
        if any(isinstance(item, RateLimitFilter) for item in getattr(logger, "filters", ())):
            logger.filters = [RateLimitFilter()]


@pytest.fixture
def state_directory(tmp_path):
    return tmp_path / "state" / "vishwatch"


@pytest.fixture(scope="session")
def cnn():
    return Model.load("cnn")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as instance:
        yield instance


@pytest.fixture
def subscriber(broker):
    with Subscriber(broker.port) as instance:
        yield instance


@pytest.fixture
def sound(tmp_path_factory, monkeypatch):
    with SoundServer(tmp_path_factory.mktemp("sound"), monkeypatch) as instance:
        yield instance


@pytest.fixture
def start():
    """Starts `vishwatch` with some arguments, and ends it after the test."""
    started = []

    def start_daemon(*arguments, **options):
        started.append(Daemon(*arguments, **options))
        return started[-1]

    yield start_daemon
    for daemon in started:
        daemon.kill()


@pytest.fixture
def http_server():
    with RecordingServer() as instance:
        yield instance

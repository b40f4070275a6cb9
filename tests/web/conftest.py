import pytest

from support.web import WebSite


@pytest.fixture
def site(tmp_path):
    instance = WebSite(tmp_path)
    instance.start_server()
    yield instance
    instance.stop_server()
    instance.store.close(20)

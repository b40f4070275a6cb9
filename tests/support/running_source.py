"""A source in the test's own process, and the items that it has produced."""

import threading

from support import wait_until
from vishwatch.settings import Settings
from vishwatch.sources.registry import create_source


class RunningSource:
    def __init__(self, url, **settings):
        self.source, self._items = create_source(url, Settings(**settings)), []
        self.source.start(threading.Event())
        wait_until(self.source.check_health)

    def get_items(self, item_type):
        self._items += iter(self._read_item, None)
        return [item for item in self._items if isinstance(item, item_type)]

    def wait_for_items(self, item_type, count=1):
        wait_until(lambda: len(self.get_items(item_type)) >= count)
        return self.get_items(item_type)

    def _read_item(self):
        try:
            return self.source.read_item()
        except EOFError:
            return None

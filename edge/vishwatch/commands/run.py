import functools
import json
import logging
import signal
from argparse import Namespace

from vishwatch.controls import Controls
from vishwatch.core.model import Model
from vishwatch.core.verdicts import Alert
from vishwatch.daemon import machine, systemd
from vishwatch.daemon.control_socket import serve_controls
from vishwatch.daemon.dispatcher import Dispatcher
from vishwatch.daemon.service import Service
from vishwatch.errors import VishwatchError
from vishwatch.events import AlertEvent, Call, Payload, generate_id
from vishwatch.logs import log_in_background
from vishwatch.mqtt.topics import build_topic, resolve_node_name
from vishwatch.outputs.registry import create_outputs
from vishwatch.settings import Settings, load_settings
from vishwatch.sources.base import get_max_level_dbfs
from vishwatch.sources.registry import create_source
from vishwatch.store.event_store import EventStore
from vishwatch.terminal.messages import format_message

log = logging.getLogger(__name__)


def main(options: Namespace) -> int:
    settings = load_settings(options)
    node, model = resolve_node_name(settings.node, settings.instance), Model.load(settings.model, settings.sensitivity)
    if options.test_alert:
        _send_test_alert(settings, node, model)
        return 0
    machine.lock_memory()
    sources = [create_source(name, settings) for name in settings.input_names]
    store = EventStore(settings.state_directory, node, settings.history_days)
    controls = Controls(functools.partial(get_max_level_dbfs, sources))
    outputs = list(create_outputs(settings, node, store, controls))
    store.check_integrity()
    with log_in_background(logging.getLogger("vishwatch")), serve_controls(store.directory, node, controls):
        dispatcher = Dispatcher(outputs, store)
        service = Service(sources, model, dispatcher, controls, settings.expected_callers)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: setattr(service, "is_stopping", True))
        systemd.notify_manager("READY=1")
        try:
            service.run_detection()
        finally:
            systemd.notify_manager("STOPPING=1")
            is_complete = dispatcher.close(lambda: service.is_stopping)
    return 0 if service.is_stopping or (is_complete and not service.failed_inputs) else 1


def _send_test_alert(settings: Settings, node: str, model: Model) -> None:
    call = Call(generate_id(), caller=None, source="test", is_private=False, is_test=True)
    payload = AlertEvent(call, Alert(1.0, 0.0), model.name).to_payload(node)
    if settings.mqtt:
        _publish_test_alert(settings, node, payload)
    else:
        log.warning("no broker is set, so the test alert is only printed: give --mqtt or --config")
    log.info("this tests only the broker: `vishwatch selftest` tests a running daemon and all its outputs")
    print(json.dumps({"type": "alert", **payload}) if settings.json else format_message("alert", payload))


def _publish_test_alert(settings: Settings, node: str, payload: Payload) -> None:
    from vishwatch.mqtt.broker import Broker
    from vishwatch.mqtt.connection import Message, PublishResult
    from vishwatch.mqtt.publish_once import OneShotPublisher

    alert = Message(build_topic(node, "alert"), json.dumps(payload), qos=1)
    last_alert = alert._replace(topic=build_topic(node, "last_alert"), retain=True)
    publisher = OneShotPublisher(Broker.from_settings(settings), [alert, last_alert])
    publisher.publish_messages()
    if (result := publisher.results[alert.topic]) is PublishResult.REFUSED:
        raise VishwatchError(publisher.problems[alert.topic])
    note = ", but nobody subscribes to it" if result is PublishResult.NO_SUBSCRIBER else ""
    log.info("the broker has the test alert, on %s%s", alert.topic, note)

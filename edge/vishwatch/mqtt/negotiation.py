"""The protocol version and the features to use with a broker, learnt from how it answers CONNECT."""

import math

from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

_V5, _V311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311


class Negotiation:
    """Only version 5 reports a refused message or a missing subscriber, so each reconnection tries it first."""

    def __init__(self) -> None:
        self.protocol = _V5
        self.max_qos, self.can_retain, self.max_packet_bytes = 1, True, math.inf
        self._is_unanswered = False  # CONNECT was sent, and no CONNACK has come.
        self._retry_protocol: MQTTProtocolVersion | None = None
        self._is_fallback_confirmed = False

    def record_connect_sent(self) -> None:
        self._is_unanswered = True

    def apply_connack(self, reason: ReasonCode, properties: Properties) -> bool:
        """Return whether to use this connection."""
        self._is_unanswered = False
        if reason == "Unsupported protocol version" and self.protocol is _V5:
            self._retry_protocol, self._is_fallback_confirmed = _V311, True
        elif reason == "Retain not supported" and self.can_retain:  # It refers to the will.
            self._retry_protocol, self.can_retain = self.protocol, False
        elif reason == "QoS not supported" and self.max_qos:
            self._retry_protocol, self.max_qos = self.protocol, 0
        elif not reason.is_failure and self.protocol is _V311 and not self._is_fallback_confirmed:
            # A proxy also hangs up while its broker starts. Now that the broker is up, version 5 gets a fair trial.
            self._retry_protocol, self._is_fallback_confirmed = _V5, True
        elif not reason.is_failure:
            self.max_qos = min(1, getattr(properties, "MaximumQoS", 1))
            self.can_retain = bool(getattr(properties, "RetainAvailable", True))
            self.max_packet_bytes = getattr(properties, "MaximumPacketSize", math.inf)
            return True
        return False

    def prepare_immediate_retry(self) -> bool:
        """Call when a connection has ended. Return whether it was only a step of the negotiation."""
        protocol = _V311 if self._is_unanswered and self.protocol is _V5 else self._retry_protocol
        self.protocol, self._retry_protocol, self._is_unanswered = protocol or _V5, None, False
        self._is_fallback_confirmed &= protocol is not None
        return protocol is not None

    def describe_limitation(self) -> str:
        limitations = {
            "allows only QoS 0, so an alert can be lost": not self.max_qos,
            "does not retain messages, so a new subscriber sees no state": not self.can_retain,
        }
        return " and ".join(text for text, applies in limitations.items() if applies)

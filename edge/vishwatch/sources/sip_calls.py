"""Calls that SIP signals, and the RTP that belongs to each."""

from dataclasses import dataclass, field

from vishwatch.sources.call_table import CallTable
from vishwatch.sources.locality import Locality
from vishwatch.sources.rtp_call import RtpCall
from vishwatch.voip.codecs import Codec
from vishwatch.voip.packets import Endpoint, Segment
from vishwatch.voip.rtp import RtpPacket
from vishwatch.voip.rtp_stream import ENCRYPTED
from vishwatch.voip.sdp import AudioDescription, parse_sdp
from vishwatch.voip.sip import SipMessage

_MEDIA_TIMEOUT_S = 60.0  # For a missing BYE.
_HOLD_TIMEOUT_S = 3_600.0
_MAX_UNANSWERED_DIALOGS = 512
_MAX_ENDPOINTS_PER_DIALOG = 16
_CALLER, _CALLEE = 0, 1


@dataclass(eq=False)
class _Dialog:
    invite: SipMessage
    outside_parties: list[int]
    last_activity_s: float
    calls: dict[int, RtpCall] = field(default_factory=dict)  # By party, from the answer or from early media.
    codecs: dict[int, Codec] = field(default_factory=dict)
    endpoints: dict[Endpoint, int] = field(default_factory=dict)  # The party that receives at each.
    is_answered: bool = False
    is_encrypted: bool = False
    is_on_hold: bool = False
    has_media: bool = False


class SipCalls:
    def __init__(self, calls: CallTable, locality: Locality) -> None:
        self._calls, self._locality = calls, locality
        self._dialogs: dict[str, _Dialog] = {}  # By Call-ID.
        self._dialogs_by_endpoint: dict[Endpoint, _Dialog] = {}

    def add_message(self, message: SipMessage, segment: Segment, now_s: float) -> None:
        sender, recipient, is_request = segment.source[0], segment.destination[0], message.status is None
        is_success = 200 <= (message.status or 0) < 300
        if message.method == "REGISTER" and is_success:
            self._locality.add_registration(recipient, sender)
        if message.method == "INVITE" and is_request and message.call_id not in self._dialogs:
            self._create_dialog(message, sender, recipient, now_s)
        if not (dialog := self._dialogs.get(message.call_id)):
            return
        dialog.last_activity_s, is_from_caller = now_s, message.from_tag == dialog.invite.from_tag
        if message.method == "INVITE" and is_request and not dialog.is_answered and is_from_caller:
            dialog.invite = message  # It is repeated with credentials after a challenge.
        if (message.status or 0) < 300 and (description := parse_sdp(message.body)):
            self._apply_description(dialog, _CALLER if is_from_caller == is_request else _CALLEE, description, sender)
        if message.method == "BYE":
            self._end_dialog(dialog, now_s)
        elif message.method == "INVITE" and not dialog.is_answered:
            if is_success:
                dialog.is_answered = True
                self._start_calls(dialog, now_s)
            elif (message.status or 0) >= 300 and message.sequence == dialog.invite.sequence:
                self._end_dialog(dialog, now_s)

    def add_packet(self, packet: RtpPacket, segment: Segment, now_s: float) -> bool:
        """Return whether it belongs to a dialog. Behind NAT only its source may match: RTP is symmetric."""
        by_source, dialog = map(self._dialogs_by_endpoint.get, (segment.source, segment.destination))
        # A media server may receive all its calls on one port.
        if not dialog or (
            segment.source not in dialog.endpoints and by_source and segment.destination in by_source.endpoints
        ):
            dialog = by_source
        if not dialog:
            return False
        listener = dialog.endpoints.get(segment.destination)
        speaker = dialog.endpoints[segment.source] if listener is None else 1 - listener
        dialog.last_activity_s, dialog.has_media = now_s, True
        if not dialog.calls:
            self._start_calls(dialog, now_s)
        if (call := dialog.calls.get(speaker)) and not call.is_refused:
            if dialog.is_encrypted:
                call.stream.mark_undecodable(ENCRYPTED)
            else:
                call.stream.add_packet(packet, now_s)
        return True

    def poll_dialogs(self, now_s: float) -> None:
        for dialog in [*self._dialogs.values()]:
            may_be_silent = dialog.is_on_hold or not dialog.has_media or not dialog.is_answered
            timeout_s = _HOLD_TIMEOUT_S if may_be_silent and not self._calls.is_full else _MEDIA_TIMEOUT_S
            if now_s - dialog.last_activity_s > timeout_s:
                self._end_dialog(dialog, dialog.last_activity_s)
            else:
                for call in dialog.calls.values():
                    call.poll_stream(now_s)

    def _create_dialog(self, invite: SipMessage, sender: bytes, recipient: bytes, now_s: float) -> None:
        is_local = {
            _CALLER: self._locality.is_local(sender, recipient),
            _CALLEE: self._locality.is_local(recipient, sender),
        }
        self._dialogs[invite.call_id] = _Dialog(invite, [party for party in is_local if not is_local[party]], now_s)
        # Scanners send INVITEs that are never answered.
        unjudged = [
            dialog for dialog in self._dialogs.values() if all(call.is_refused for call in dialog.calls.values())
        ]
        if len(unjudged) > _MAX_UNANSWERED_DIALOGS:
            self._end_dialog(unjudged[0], now_s)

    def _apply_description(self, dialog: _Dialog, author: int, description: AudioDescription, sender: bytes) -> None:
        dialog.codecs.update(description.codecs)
        dialog.is_encrypted, dialog.is_on_hold = description.is_encrypted, description.is_on_hold
        for address in filter(None, (sender, description.address)):  # NAT can hide the address in the description.
            dialog.endpoints.pop(endpoint := (address, description.port), None)
            dialog.endpoints[endpoint], self._dialogs_by_endpoint[endpoint] = author, dialog
        for endpoint in [*dialog.endpoints][:-_MAX_ENDPOINTS_PER_DIALOG]:
            self._remove_endpoint(dialog, endpoint)

    def _start_calls(self, dialog: _Dialog, now_s: float) -> None:
        users = {_CALLER: dialog.invite.from_user, _CALLEE: dialog.invite.to_user}
        for party in dialog.outside_parties:
            if party not in dialog.calls:
                dialog.calls[party] = RtpCall(self._calls, dialog.invite.call_id, users[party], dialog.codecs, now_s)

    def _end_dialog(self, dialog: _Dialog, end_s: float) -> None:
        del self._dialogs[dialog.invite.call_id]
        for endpoint in [*dialog.endpoints]:
            self._remove_endpoint(dialog, endpoint)
        for call in dialog.calls.values():
            call.end_call(end_s)

    def _remove_endpoint(self, dialog: _Dialog, endpoint: Endpoint) -> None:
        del dialog.endpoints[endpoint]
        if self._dialogs_by_endpoint.get(endpoint) is dialog:  # A later call may have reused the port.
            del self._dialogs_by_endpoint[endpoint]

"""Packets, SIP, SDP and RTP: bytes and timestamps in, audio out, with no sockets or threads."""

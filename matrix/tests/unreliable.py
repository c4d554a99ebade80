"""A file for the loopback server, which fails in a given way at each request."""

import hashlib
import re
import socket
import struct
import time

PART = 1000


class Unreliable:
    """Each request takes the next of `faults`, and is answered well once they have run out.

    A fault is a status, a status with headers, or words of these:
      drop                  closes before any answer
      cut, reset, stall     after PART bytes of the body: closes, resets, or falls silent
      whole                 ignores Range
      misplaced             serves a range from the file's start
      unsized, chunked      gives no Content-Length
      change                serves `later` from now on
    """

    def __init__(self, data, *faults, later=None, version="ETag", kind="application/zip"):
        self.data, self.faults, self.later = data, list(faults), later
        self.version, self.kind = version, kind
        self.requests = []

    @property
    def ranges(self):
        return [headers["Range"] for headers in self.requests]

    def __call__(self, request):
        self.requests.append(request.headers)
        fault = self.faults.pop(0) if self.faults else ""
        if isinstance(fault, int | tuple):
            _send_head(request, *(fault if isinstance(fault, tuple) else (fault, {})))
        elif fault != "drop":
            self._send(request, fault.split())

    def _send(self, request, words):
        self.data = self.later if "change" in words else self.data
        body, status, headers = self.data, 200, {"Content-Type": self.kind}
        if self.version:
            headers[self.version] = f'"{hashlib.sha256(body).hexdigest()}"'
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
        if asked and "whole" not in words:
            if (start := 0 if "misplaced" in words else int(asked[1])) >= len(body):
                return _send_head(request, 416, {})
            body, status = body[start : int(asked[2] or len(body)) + 1], 206
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(self.data)}"
        if "chunked" in words:
            headers["Transfer-Encoding"] = "chunked"
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        elif "unsized" not in words:
            headers["Content-Length"] = len(body)
        _send_head(request, status, headers)
        request.wfile.write(body[:PART] if {"cut", "reset", "stall"} & set(words) else body)
        if "stall" in words:
            request.connection.recv(1)  # Until the client gives up.
        if "reset" in words:
            time.sleep(0.05)
            linger = struct.pack("ii", 1, 0)
            request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            request.rfile.close()
            request.connection.close()
        return None


def _send_head(request, status, headers):
    request.send_response(status)
    for name, value in headers.items():
        request.send_header(name, value)
    request.end_headers()

import functools
import http.server
import json
import os
import threading

import pytest
from making import PACKAGES, TAGS, Draft, tool

from wheelmatrix import cli


@pytest.fixture(autouse=True)
def torches(tmp_path_factory, monkeypatch):
    """The folder in which the gate looks for torch, so that no test asks a real index."""
    folder = tmp_path_factory.mktemp("torches")
    monkeypatch.setenv("WHEELMATRIX_TORCH_INDEX", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return folder


@pytest.fixture
def run(capsys):
    """The command's status, and all that it prints."""

    def run(*arguments):
        status = cli.main(list(map(str, arguments)))
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def verify(run, tmp_path):
    """The report, after checking that the gate finds just these kinds of fault, if any."""

    def verify(wheel, *options, faults=(), unchecked=(), untidy=()):
        path = wheel.save(tmp_path) if isinstance(wheel, Draft) else wheel
        status, output = run("verify", "--format=json", path, *options)
        (report,) = json.loads(output)
        expected = {"faults": set(faults), "unchecked": set(unchecked), "untidy": set(untidy)}
        assert {kind: {f["check"] for f in report[kind]} for kind in expected} == expected, output
        assert status == (1 if faults else 2 if unchecked else 0)
        if untidy:
            assert run("verify", "--strict", path, *options)[0] == 1
        findings = (finding for kind in expected for finding in report[kind])
        return report | {"text": "\n".join(f"{f['file']}: {f['message']}" for f in findings)}

    return verify


class _Files(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requested.append(self.path)
        if self.path.startswith("/bucket/") and not os.path.isfile(self.translate_path(self.path)):
            return self.send_error(403)
        if self.server.serves_json and self.path.endswith("/"):
            self.path += "index.json"
        return super().send_head()

    def guess_type(self, path):
        is_page = str(path).endswith("index.json")
        return "application/vnd.pypi.simple.v1+json" if is_page else super().guess_type(path)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A loopback server with every built wheel at /index/. Its /bucket/ answers as one does."""
    root = tmp_path_factory.mktemp("site")
    dists = [str(tool("dist", platform)) for platform in TAGS]
    assert cli.main(["index", *dists, str(root / "index"), f"--packages={PACKAGES}"]) == 0
    handler = functools.partial(_Files, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.root, server.url = root, f"http://127.0.0.1:{server.server_port}"
        server.requested, server.serves_json = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()

import http.server
import json
import re
import threading

import pytest

from wheelmatrix import cli, index_client

EVERYWHERE = "build_matrix:\n  platforms: [linux, windows, linux_aarch64]\n"


class Workspace:
    """A packages folder, and the command run on it."""

    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys

    def write(self, text, folder="demo"):
        (path := self.folder / folder / "package.yml").parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def add(self, extra="", name="demo", matrix=EVERYWHERE, links_torch=False):
        return self.write(
            f"name: {name}\nversion: 1.0\nlinks_torch: {links_torch}\n{matrix}{extra}\n", name
        )

    def run(self, command, *arguments, status=0):
        actual = cli.main([command, "--packages", str(self.folder), *map(str, arguments)])
        output = self._capsys.readouterr()
        assert actual == status, output.err
        assert status == 0 or not output.out
        return output.err if status else output.out

    def plan(self, *arguments, **filters):
        flags = [f"--{name}={value}" for name, value in filters.items()]
        return json.loads(self.run("plan", "--format=json", *arguments, *flags))

    def error(self, *arguments):
        return self.run("plan", *arguments, status=2)


@pytest.fixture
def workspace(tmp_path, capsys):
    (folder := tmp_path / "packages").mkdir()
    return Workspace(folder, capsys)


@pytest.fixture
def server(monkeypatch):
    """A loopback index. `pages` maps a path to HTML, bytes, a status or a handler."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            page = httpd.pages.get(self.path, 404)
            page = page(self) if callable(page) else page
            if isinstance(page, int):
                self.send_error(page)
            elif isinstance(page, bytes):
                self._send_file(page)
            elif page is not None:
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.end_headers()
                self.wfile.write(page.encode())

        def _send_file(self, data):
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            self.send_response(206 if asked and httpd.serves_ranges else 200)
            if asked and httpd.serves_ranges:
                self.send_header("Content-Range", f"bytes {asked[1]}-{asked[2]}/{len(data)}")
                data = data[int(asked[1]) : int(asked[2]) + 1]
            self.end_headers()
            httpd.bytes_sent += len(data)
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.pages, httpd.url = {}, f"http://127.0.0.1:{httpd.server_port}"
        httpd.serves_ranges, httpd.bytes_sent = True, 0
        httpd.listing = lambda files: "".join(
            f'<a href="/files/{name.replace("+", "%2B")}#sha256=0">{name}</a>' for name in files
        )
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def pypi(server, monkeypatch):
    """The server, as the index that pip's settings name."""
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
    index_client.pypi.cache_clear()
    yield server
    index_client.pypi.cache_clear()

"""plan --existing."""

import base64

import pytest

LINUX = "demo-1.0+cu130-py3-none-manylinux_2_28_x86_64.whl"
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15", "3.15t"]


def existing(workspace, location):
    cells = workspace.plan(existing=location, cuda="12.9,13.0", torch="2.13")
    return [(c["platform"], c["cuda"], c["python"]) for c in cells if c["status"] == "exists"]


def served(platform, pythons):
    return [(platform, "13.0", python) for python in pythons]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (LINUX, served("linux", PYTHONS)),
        (LINUX.replace("x86_64", "aarch64"), served("linux_aarch64", PYTHONS)),
        ("Demo-1.0.0+cu130-1-py2.py3-none-win_amd64.whl", served("windows", PYTHONS[:-2])),
        (LINUX.replace("manylinux", "manylinux_2_27_x86_64.manylinux"), served("linux", PYTHONS)),
        (
            LINUX.replace("py3-none", "cp312-abi3"),
            served("linux", ["3.12", "3.13", "3.14", "3.15"]),
        ),
        (LINUX.replace("py3-none", "cp311-cp311"), served("linux", ["3.11"])),
        (LINUX.replace("py3-none", "cp313-cp313t"), []),
        (LINUX.replace("2_28", "2_39"), []),
        (LINUX.replace("manylinux_2_28", "linux"), []),
        (LINUX.replace("demo", "demo_extra"), []),
        (LINUX.replace("1.0", "1.0.1"), []),
        (LINUX.replace("+cu130", ""), []),
        (LINUX.replace("cu130", "cu130torch2.13"), []),
        (LINUX + ".part", []),
    ],
)
def test_what_a_file_serves(workspace, server, tmp_path, name, expected):
    workspace.add()
    (tmp_path / "dist" / "cu130").mkdir(parents=True)
    (tmp_path / "dist" / "cu130" / name).touch()
    server.pages["/simple/demo/"] = server.listing([name, "demo-0.9.tar.gz"])
    for location in (tmp_path / "dist", (tmp_path / "dist").as_uri(), f"{server.url}/simple"):
        assert existing(workspace, location) == expected


def test_a_torch_minor_is_not_a_prefix_of_another(workspace, tmp_path):
    workspace.add(links_torch=True)
    for torch in ("2.1", "2.12"):
        (tmp_path / f"demo-1.0+cu130torch{torch}-cp312-cp312-win_amd64.whl").touch()
    (cell,) = (cell for cell in workspace.plan(existing=tmp_path) if cell["status"] == "exists")
    assert (cell["torch"], cell["reason"]) == ("2.12.1", f"{cell['wheel']} is published")


def test_a_package_that_was_never_published(workspace, server):
    workspace.add()
    server.pages["/"] = '<a href="other/">other</a>'
    assert existing(workspace, server.url) == []
    server.pages["/demo/"] = 403
    assert existing(workspace, server.url) == []
    server.pages["/demo/"] = "<h1>Links for demo</h1>"
    assert existing(workspace, server.url) == []


def test_another_programs_catalog_is_not_read(workspace, tmp_path):
    workspace.add()
    (tmp_path / "catalog.json").write_text("[]")
    assert existing(workspace, tmp_path) == []


def test_a_flat_page_of_files(workspace, server):
    workspace.add()
    server.pages["/"] = server.listing([LINUX])
    assert existing(workspace, server.url) == served("linux", PYTHONS)


def cut_off(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 900\r\n\r\n<html>")


@pytest.mark.parametrize(
    ("pages", "message"),
    [
        ({}, "HTTP 404"),
        ({"/": '<a href="demo/">demo</a>'}, "demo/: HTTP 404"),
        ({"/demo/": 403}, "HTTP 403"),
        ({"/demo/": 403, "/": '<a href="demo/">demo</a>'}, "demo/: HTTP 403"),
        ({"/demo/": 503}, "HTTP 503"),
        ({"/demo/": "<h1>Please sign in</h1>"}, "it is not an index's list of files"),
        ({"/": "<form></form>"}, "it is not an index"),
        ({"/demo/": cut_off}, "it is cut off after 6 bytes"),
        ({"/demo/": lambda _: None}, "closed connection"),
    ],
)
def test_an_unreadable_index_is_an_error(workspace, server, pages, message):
    workspace.add()
    server.pages.update(pages)
    assert message in workspace.error(f"--existing={server.url}")


def test_a_missing_folder_is_an_error(workspace, tmp_path):
    workspace.add()
    assert "No such file or directory" in workspace.error(f"--existing={tmp_path / 'absent'}")
    assert "must start with http" in workspace.error("--existing=s3://bucket")


def test_credentials_are_sent_and_never_shown(workspace, server):
    workspace.add()
    token = "Basic " + base64.b64encode(b"me:p@ss").decode()
    server.pages["/demo/"] = lambda request: (
        server.listing([LINUX]) if request.headers["Authorization"] == token else 401
    )
    assert existing(workspace, server.url.replace("//", "//me:p%40ss@")) == served("linux", PYTHONS)
    message = workspace.error("--existing=" + server.url.replace("//", "//me:secret@"))
    assert "HTTP 401" in message
    assert "secret" not in message

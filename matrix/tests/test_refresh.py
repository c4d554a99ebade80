"""refresh, against a loopback index."""

import shutil

import pytest

from wheelmatrix.settings import locate

TAGS = ["manylinux_2_28_x86_64", "win_amd64", "linux_aarch64"]

NOISE = [
    "torch-2.0.1-cp310-cp310-manylinux2014_aarch64.whl",
    "torch-2.13.0-cp310-none-macosx_11_0_arm64.whl",
    "torch-2.13.0+{cu}-cp39-cp39-win_amd64.whl",
    "torch-2.13.0+{cu}-cp315-cp315t-win_amd64.whl",
    "torch-2.14.0.dev20260801+{cu}-cp312-cp312-win_amd64.whl",
    "torch-2.14.0rc1+{cu}-cp312-cp312-win_amd64.whl",
    "torch-2.14.0+cpu-cp312-cp312-linux_aarch64.whl",
    "torchvision-0.28.0+{cu}-cp312-cp312-win_amd64.whl",
]


@pytest.fixture
def table(workspace, server):
    """A copy of the built-in table, and an index that agrees with it."""
    path = shutil.copyfile(
        locate("torch_releases.tsv", None), workspace.folder / "torch_releases.tsv"
    )
    files = {}
    for row in [line for line in path.read_text().splitlines() if line[0].isdigit()]:
        cuda, torch, *columns = row.split("\t")
        cu = "cu" + cuda.replace(".", "")
        names = files.setdefault(cu, [name.format(cu=cu) for name in NOISE])
        for tag, pythons in zip(TAGS, columns, strict=True):
            local = "" if "aarch64" in tag and cuda == "12.4" else f"+{cu}"
            for python in pythons.replace("-", "").replace(".", "").split():
                names.append(f"torch-{torch}{local}-cp{python}-cp{python}-{tag}.whl")
    server.pages.update({f"/whl/{cu}/torch/": server.listing(names) for cu, names in files.items()})
    return path


def refresh(workspace, server, *arguments, status=0):
    return workspace.run("refresh", f"--index={server.url}/whl", *arguments, status=status)


def test_the_table_is_rebuilt_exactly(workspace, server, table):
    assert refresh(workspace, server) == f"{table} is up to date\n"
    whole = table.read_text()
    table.write_text("".join(whole.splitlines(keepends=True)[:4]))
    refresh(workspace, server)
    assert table.read_text() == whole


def test_the_difference_is_shown_and_reaches_the_plan(workspace, server, table):
    server.pages["/whl/cu132/torch/"] += server.listing(
        [
            "torch-2.14.0+cu132-cp312-cp312-win_amd64.whl",
            "torch-2.12.0+cu132-cp315-cp315-win_amd64.whl",
        ]
    )
    before, five = table.read_bytes(), "3.10 3.11 3.12 3.13 3.14"
    difference = [
        f"- 13.2\t2.12.0\t{five}\t{five}\t{five}",
        f"+ 13.2\t2.12.0\t{five}\t{five} 3.15\t{five}",
        "+ 13.2\t2.14.0\t-\t3.12\t-",
    ]
    assert refresh(workspace, server, "--dry-run").splitlines() == [
        *difference,
        f"{table} would change",
    ]
    assert table.read_bytes() == before
    assert refresh(workspace, server).splitlines() == [*difference, f"{table} was rewritten"]
    workspace.add()
    assert [cell["status"] for cell in workspace.plan(torch="2.14")] == [
        "phantom",
        "build",
        "phantom",
    ]


@pytest.mark.parametrize("page", [404, 500, "", "<h1>Maintenance</h1>"])
def test_a_failed_or_empty_page_changes_nothing(workspace, server, table, page):
    server.pages["/whl/cu124/torch/"] += server.listing(
        ["torch-2.7.0+cu124-cp312-cp312-win_amd64.whl"]
    )
    server.pages["/whl/cu132/torch/"] = page
    before = table.read_bytes()
    message = refresh(workspace, server, status=2)
    assert "cu132/torch/" in message
    assert message.endswith("nothing was changed\n")
    assert table.read_bytes() == before

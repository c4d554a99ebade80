"""refresh, against loopback copies of PyTorch's index and of PyPI."""

import hashlib
import io
import zipfile

import pytest

from wheelmatrix.settings import locate
from wheelmatrix.torch_lock import known_hashes

TAGS = ["manylinux_2_28_x86_64", "win_amd64", "linux_aarch64"]
TABLES = ["torch_releases.tsv", "torch_builds.tsv"]

NOISE = [
    "torch-2.0.1-cp310-cp310-manylinux2014_aarch64.whl",
    "torch-2.13.0-cp310-none-macosx_11_0_arm64.whl",
    "torch-2.13.0+{cu}-cp39-cp39-win_amd64.whl",
    "torch-2.12.0+{cu}-cp313-cp313t-win_amd64.whl",
    "torch-2.90.0.dev20260801+{cu}-cp312-cp312-win_amd64.whl",
    "torch-2.90.0rc1+{cu}-cp312-cp312-win_amd64.whl",
    "torch-2.90.0+cpu-cp312-cp312-linux_aarch64.whl",
    "torchvision-0.28.0+{cu}-cp312-cp312-win_amd64.whl",
]


def torch_wheel(cuda, codes="sm_80 sm_90 compute_90"):
    flags = ";".join(f"-gencode;arch=compute_{c.partition('_')[2]},code={c}" for c in codes.split())
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        for name, text in {
            "version.py": f"cuda: Optional[str] = {cuda!r}",
            "include/ATen/cuda/CUDAConfig.h": f'#define NVCC_FLAGS_EXTRA "{flags}"',
            "include/pybind11/detail/common.h": "",
            "share/cmake/Torch/TorchConfig.cmake": "",
            "utils/cpp_extension.py": "",
        }.items():
            wheel.writestr(f"torch/{name}", text)
    return data.getvalue()


class World:
    """A folder with tables of its own, and indexes that agree with them."""

    def __init__(self, workspace, server):
        self.workspace, self.server = workspace, server
        self.releases, self.builds = (workspace.folder / name for name in TABLES)
        (workspace.folder / "_defaults.yml").write_text(
            "cuda: [12.4, 13.2]\nmin_python: 3.10\nplatforms: linux\n"
        )
        self.releases.write_text(
            "# A comment.\ncuda\ttorch\tlinux\twindows\tlinux_aarch64\n"
            "12.4\t2.5.1\t3.10 3.13\t3.10\t3.10\n13.2\t2.15.0\t3.14 3.14t\t-\t-\n"
        )
        self.builds.write_text(
            "cuda\ttorch\tplatform\ton_pypi\tread_from_wheel\tarch_list\n"
            + "".join(
                f"12.4\t2.5\t{p}\tno\tyes\t9.0\n" for p in ("linux", "windows", "linux_aarch64")
            )
            + "13.2\t2.15\tlinux\tyes\tyes\t9.0\n"
        )
        server.pages["/whl/"] = '<a href="cpu/">cpu</a><a href="cu118/">cu118</a>'
        server.pages["/simple/torch/"] = ""
        for cu in ("cu124", "cu132"):
            server.pages[f"/whl/{cu}/torch/"] = server.listing(n.format(cu=cu) for n in NOISE)
        self.ship("12.4", "2.5.1", "3.10 3.13")
        self.ship("12.4", "2.5.1", "3.10", TAGS[1])
        self.ship("12.4", "2.5.1", "3.10", TAGS[2], label="")
        self.ship("13.2", "2.15.0", "3.14 3.14t")

    def ship(self, cuda, torch, pythons, tag=TAGS[0], label=None, page=None, wheel=None):
        cu, wheel = "cu" + cuda.replace(".", ""), wheel or torch_wheel(cuda)
        page, label = page or f"/whl/{cu}/torch/", f"+{cu}" if label is None else label
        for abi in pythons.replace("3.", "cp3").split():
            path = f"/files/torch-{torch}{label}-{abi.rstrip('t')}-{abi}-{tag}.whl"
            link = f'<a href="{path}#sha256={hashlib.sha256(wheel).hexdigest()}">torch</a>'
            self.server.pages |= {path: wheel, page: self.server.pages.get(page, "") + link}

    def ship_to_pypi(self, cuda, torch, **options):
        self.ship(cuda, torch, "3.14", label="", page="/simple/torch/", **options)

    def refresh(self, *arguments, status=0):
        index = f"--index={self.server.url}/whl"
        return self.workspace.run("refresh", index, *arguments, status=status)

    def contents(self):
        return {path.name: path.read_bytes() for path in self.workspace.folder.glob("torch_*")}


@pytest.fixture
def world(workspace, pypi, monkeypatch):
    monkeypatch.setenv("WHEELMATRIX_RETRIES", "0")
    built_in = [locate(name, None).read_bytes() for name in TABLES]
    yield World(workspace, pypi)
    assert [locate(name, None).read_bytes() for name in TABLES] == built_in


def listed(report, title):
    return [line[2:] for line in report.partition(f"{title}:\n")[2].split("\n\n")[0].splitlines()]


def test_the_table_is_rebuilt_exactly(world):
    assert world.refresh() == f"{world.releases} is up to date\n{world.builds} is up to date\n"
    whole = world.releases.read_text()
    world.releases.write_text(whole.replace("3.10 3.13", "3.9").replace("2.15.0", "2.15.7"))
    world.refresh()
    assert world.releases.read_text() == whole


def test_a_new_release_reaches_every_table_and_the_plan(world, workspace):
    world.ship("13.2", "2.30.0", "3.14t")
    world.ship_to_pypi("13.2", "2.30.0")
    world.ship_to_pypi("13.2", "2.30.0", tag=TAGS[2], wheel=torch_wheel(None))
    (workspace.folder / "torch_headers.lock").touch()
    before = world.contents()
    difference = ["+ 13.2\t2.30.0\t3.14t\t-\t-", "+ 13.2\t2.30\tlinux\tyes\tyes\t8.0 9.0+PTX"]
    assert world.refresh("--dry-run").splitlines() == [
        difference[0],
        f"{world.releases} would change",
        difference[1],
        f"{world.builds} would change",
    ]
    assert world.contents() == before
    assert set(difference) < set(world.refresh().splitlines())
    assert "2.30.0 13.2 linux" in known_hashes(workspace.folder)
    workspace.add(matrix="", links_torch=True)
    (cell,) = workspace.plan("--torch-index=pypi", torch="2.30")
    assert (cell["status"], cell["python"]) == ("build", "3.14t")
    assert "rewritten" not in world.refresh()


@pytest.mark.parametrize("page", ["/whl/", "/whl/torch/"])
def test_a_new_cuda_line_is_recorded_and_left_to_a_person(world, workspace, page):
    world.ship("14.1", "2.30.0", "3.14")
    world.ship("14.2", "2.31.0rc1", "3.14")
    world.server.pages[page] = {
        "/whl/": '<a href="cu141/">a</a><a href="cu142/">b</a>',
        "/whl/torch/": world.server.pages["/whl/cu141/torch/"],
    }[page]
    for _ in range(2):
        line, compiler = listed(world.refresh(), "To decide")
        assert line.startswith(
            "Build for CUDA 14.1, which has torch 2.30.0? Add it to cuda in _def"
        )
        assert line.endswith("arch_policy (for torch's GPUs: 8.0 9.0+PTX).")
        assert compiler.startswith("Which nvcc compiles CUDA 14.1?")
    assert "14.1\t2.30.0\t3.14\t-\t-" in world.releases.read_text()
    workspace.add()
    assert {cell["cuda"] for cell in workspace.plan()} == {"12.4", "13.2"}


def test_a_new_python_and_a_new_gpu_are_named(world):
    world.ship("13.2", "2.30.0", "3.14 3.30", wheel=torch_wheel("13.2", "sm_89 sm_140"))
    gpu, python = listed(world.refresh(), "To decide")
    assert gpu.startswith(
        "Build for sm 14.0 on CUDA 13.2, as torch 2.30.0 does? Add it to arch_pol"
    )
    assert python.startswith("Build for Python 3.30 on linux? ")


def test_a_wheel_corrects_a_list_that_came_from_elsewhere(world):
    world.builds.write_text(world.builds.read_text().replace("yes\tyes\t9.0", "yes\tno\t7.5"))
    world.refresh()
    assert world.builds.read_text().endswith("13.2\t2.15\tlinux\tyes\tyes\t8.0 9.0+PTX\n")


def test_what_could_not_be_read_is_named_and_not_guessed(world):
    world.ship("13.2", "2.30.0", "3.14", wheel=torch_wheel("13.0"))
    world.server.pages |= {"/whl/": '<a href="cu141/">a</a>', "/simple/torch/": 500}
    world.server.pages["/whl/cu141/torch/"] = 403
    builds = world.builds.read_text()
    notes = listed(world.refresh(), "Not read")
    assert [note.partition(":")[0] for note in notes] == [
        "CUDA 14.1",
        "The GPUs of CUDA 13.2 with torch 2.30 for linux",
        "PyPI's builds",
    ]
    assert "2.30.0" in world.releases.read_text()
    assert world.builds.read_text() == builds


def test_another_table_takes_the_others_with_it(world, tmp_path):
    world.ship("13.2", "2.30.0", "3.14")
    before = world.contents()
    world.refresh(f"--table={tmp_path / 'new.tsv'}")
    assert "2.30.0" in (tmp_path / "new.tsv").read_text()
    assert "13.2\t2.30\tlinux" in (tmp_path / "torch_builds.tsv").read_text()
    assert world.contents() == before


@pytest.mark.parametrize("page", [404, 500, "", "<h1>Maintenance</h1>"])
def test_a_failed_or_empty_page_changes_nothing(world, page):
    world.ship("12.4", "2.7.0", "3.12")
    world.server.pages["/whl/cu132/torch/"] = page
    before = world.contents()
    message = world.refresh(status=2)
    assert "cu132/torch/" in message
    assert message.endswith("nothing was changed\n")
    assert world.contents() == before

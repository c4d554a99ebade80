"""The "find your wheel" page, in headless Chromium."""

import html
import json
import os
import re
import subprocess

import pytest
from making import X86, Draft, built, tool
from users import PYTHON, User

from wheelmatrix.settings import read_settings
from wheelmatrix.wheel_name import WheelName

OFFLINE = """--disable-background-networking --disable-component-update --disable-sync
--no-first-run --disable-quic --no-proxy-server"""

# Does each thing as a user does, and reports what the page then shows.
DRIVER = """<iframe src="PAGE"></iframe><pre id="out"></pre><script>
onload = () => {
  const page = frames[0].document, selects = [...page.forms[0].elements];
  const enter = (field, value, event) => {
    field.value = value;
    field.dispatchEvent(new Event(event, {bubbles: true}));
  };
  const shown = ACTIONS.map((action) => {
    if (action.paste) enter(page.querySelector("textarea"), action.paste, "input");
    else if (action.click) page.querySelector(action.click).click();
    else action.match(/[^, ][^,]*/g)?.forEach((value, i) => enter(selects[i], value, "change"));
    const parts = (section) => [...section.querySelectorAll("[class]")];
    return Object.fromEntries([
      ["choice", selects.map((select) => select.value).slice(0, 5).filter(Boolean).join(", ")],
      ["understood", page.getElementById("understood").textContent],
      ...[...page.querySelectorAll("section")].map((section) => [
        section.firstChild.textContent,
        Object.fromEntries(parts(section).map((part) => [part.classList[0], part.textContent])),
      ]),
    ]);
  });
  out.textContent = JSON.stringify({shown, title: page.title, images: page.images.length});
};
</script>"""

COLLECTED = """Collecting environment information...
PyTorch version: {}
Is debug build: False
CUDA used to build PyTorch: {}

OS: Some OS
Python version: {} (main, Oct  7 2025, 15:35:21) [GCC 13.3.0] (64-bit runtime)
Python platform: {}
CUDA runtime version: 12.4.131
GPU models and configuration: GPU 0: {}
Nvidia driver version: 580.65.06
"""


@pytest.fixture
def choose(site, tmp_path_factory):
    def choose(page, *actions):
        driver = DRIVER.replace("PAGE", page).replace("ACTIONS", json.dumps(actions))
        (site.root / "driver.html").write_text(driver)
        site.requested.clear()
        options = ["--headless", "--no-sandbox", "--disable-gpu", *OFFLINE.split()]
        options += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        # A new profile, or a file that changed within a second would come from the browser's cache.
        home = tmp_path_factory.mktemp("browser")
        command = [tool("CHROMIUM"), *options, f"--user-data-dir={home}", "--dump-dom"]
        environment = os.environ | {"HOME": str(home)}
        dom = subprocess.check_output(
            [*command, f"{site.url}/driver.html"], env=environment, text=True
        )
        result = json.loads(html.unescape(re.search(r'"out">(.*?)</pre>', dom, re.S)[1]))
        assert (result["title"], result["images"]) == ("Find your wheel", 0)
        assert set(site.requested) - {"/favicon.ico"} == {"/driver.html", page.split("#")[0]}
        return result["shown"]

    return choose


def names(line):
    return set(line.partition(": ")[2].split(", "))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_commands_work_in_an_empty_environment(site, choose, run, tmp_path, installer):
    runtime = f"pterun-0.1.0-cp{PYTHON.replace('.', '')}-"
    paths = [built(X86, start) for start in ("cclabel-*+cu126", "pterun_cuda-*+cu128", runtime)]
    assert run("index", *paths, site.root / "bucket/finder", "--packages=wheels")[0] == 0
    page = f"/bucket/finder/index.html#installer={installer}"
    (shown,) = choose(page, f"linux, 12.6, 2.12, {PYTHON}")
    user = User(site, tmp_path)
    assert shown["cclabel"]["commands"].startswith(installer)
    user.types(shown["pterun-cuda"]["commands"])
    first = {"pterun_cuda-0.1.0+cu128", "pterun-0.1.0", "numpy-99", "nvidia_cublas_cu12-99"}
    assert user.has == first
    user.types(shown["cclabel"]["commands"])
    assert user.has - first == {"cclabel-0.1.0+cu126", "torch-2.12.1+cu126"}


def test_a_gpu_is_promised_only_if_torch_runs_on_it_too(choose):
    arm, old, switched, volta, unknown = choose(
        "/index/",
        "linux_aarch64, 13.0, 2.13, 3.12, Thor",
        "linux, 12.6, 2.13, 3.12, RTX 5090",
        {"click": ".nearest button"},
        "linux, 12.8, 2.11, 3.12, V100",
        "linux_aarch64, 12.8, 2.7, 3.12, GH200",
    )
    assert arm["cclabel"]["gpu"] == "Runs on your Thor."
    assert {"GH200", "GB200", "DGX Spark", "H100"} <= names(arm["cclabel"]["cubin"])
    assert {"Orin", "T4"} <= names(arm["cclabel"]["no"])
    assert arm["pterun"]["file"] == "pterun-0.1.0-cp312-cp312-manylinux_2_28_aarch64.whl"
    assert "gpu" not in arm["pterun"]

    # The wheel has PTX, but that torch has none.
    assert old["cclabel"]["gpu"] == "Does not run on your RTX 5090."
    assert "ptx" not in old["cclabel"]
    assert "Orin" not in old["cclabel"]["no"]
    assert old["pterun-cuda"]["gpu"].startswith("Runs")
    assert switched["cclabel"]["gpu"] == "Runs on your RTX 5090."
    assert switched["choice"] == "linux, 12.9, 2.13, 3.12, RTX 5090"

    assert volta["cclabel"]["gpu"] == "Does not run on your V100."
    assert unknown["cclabel"]["gpu"].startswith("Runs if this torch does")
    assert "cubin" not in unknown["cclabel"]


def test_it_opens_on_the_newest_cell_that_has_a_wheel(site, choose, run, tmp_path):
    lines = {WheelName.parse(path.name).cuda for path in tool("dist", X86).glob("cclabel-*")}
    rows = (row for row in read_settings().rows if row.cuda in lines)
    newest = max(rows, key=lambda row: (row.torch, row.cuda))
    (shown,) = choose("/index/", "")
    assert shown["choice"].startswith(f"linux, {newest.cuda}, 2.{newest.torch.minor}, ")
    assert all("commands" in shown[name] for name in ("cclabel", "pterun", "pterun-cuda"))

    index = site.root / "sparse"
    run("index", Draft.new(metadata="Requires-Python: <3.12\n").save(tmp_path), index)
    assert choose("/sparse/", "")[0]["choice"].endswith(", 3.11")
    run("index", built(X86, "cclabel-0.1.0+cu124"), index)
    assert choose("/sparse/index.html", "")[0]["choice"] == "linux, 12.4, 2.6, 3.11"


def test_pasted_text_makes_the_choice(choose):
    glibc = "Linux-6.8.0-{}-with-glibc2.39".format
    choices = {
        "'2.10.0+cu128'\n": "linux, 12.8, 2.10, 3.12",
        "2.13.0": "linux, 13.0, 2.13, 3.12",
        "torch==2.7.1+cu126": "linux, 12.6, 2.7, 3.12",
        COLLECTED.format("2.9.1", "13.0", "3.10.12", glibc("aarch64"), "NVIDIA GH200 480GB"): (
            "linux_aarch64, 13.0, 2.9, 3.10, GH200"
        ),
        COLLECTED.format("2.8.0+cu128", "12.8", "3.13.1", "Windows-11", "NVIDIA L40S"): (
            "windows, 12.8, 2.8, 3.13, L40S"
        ),
        COLLECTED.format("2.6.0+cu124", "12.4", "3.11.2", glibc("x86_64"), "Tesla V100-SXM2"): (
            "linux, 12.4, 2.6, 3.11, V100"
        ),
    }
    refusals = {
        "2.4.0+cu118": "There are no wheels for CUDA 11.8.",
        "2.13.0.dev20260301+cu130": "is not a release",
        "<img src=x>": "That has no torch version.",
        COLLECTED.format("2.13.0", "None", "3.12.1", "macOS-15.1-arm64", ""): "for macOS",
    }
    pastes = [{"paste": text} for text in (*choices, *refusals, "2.13.0+cpu")]
    free = COLLECTED.format("2.13.0", "13.0", "3.14.0 free-threading build", glibc("x86_64"), "")
    _, *shown, cpu, threaded = choose("/index/", "linux, 12.4, 2.4, 3.12", *pastes, {"paste": free})
    assert threaded["choice"].startswith("linux, 13.0, 2.13, 3.14t")
    assert threaded["cclabel"]["file"].startswith("cclabel-0.1.0+cu130-py3-none-")
    for page, expected in zip(shown, choices.values(), strict=False):
        assert (page["choice"], "commands" in page["pterun"]) == (expected, True)
    assert shown[0]["understood"] == "You have torch 2.10, CUDA 12.8."
    for page, expected in zip(shown[len(choices) :], refusals.values(), strict=True):
        assert (expected in page["understood"], "cclabel" in page) == (True, False)
    assert "Your torch has no CUDA." in cpu["understood"]


def test_a_cell_that_does_not_exist_gives_the_reason_and_a_way_out(choose):
    reasons = {
        "linux, 13.0, 2.6, 3.12": "torch 2.6 was never shipped for CUDA 13.0, only for 12.4, 12.6",
        "linux, 12.4, 2.4, 3.14": "torch 2.4 was never shipped for Python 3.14, only for 3.10",
        "linux_aarch64, 12.4, 2.5, 3.12": "CUDA 12.4 is absent from arch_policy_aarch64",
        "linux_aarch64, 12.6, 2.7, 3.12": "for CUDA 12.6 and Python 3.12 on linux_aarch64",
    }
    *pages, switched = choose("/index/", *reasons, {"click": ".nearest button"})
    for shown, reason in zip(pages, reasons.values(), strict=True):
        assert reason in shown["cclabel"]["reason"]
        assert "commands" not in shown["cclabel"]
        assert "commands" in shown["pterun"]
    assert pages[-1]["cclabel"]["nearest"] == "Switch to CUDA 12.8"
    assert switched["cclabel"]["file"].startswith("cclabel-0.1.0+cu128-")


def test_a_packages_text_stays_text(site, choose, run, tmp_path):
    summary = "</script><script>document.title='x'</script><img src=x> <!-- {data} é"
    wheel = Draft.new(metadata=f"Summary: {summary}\nRequires-Python: >=3.12\n").save(tmp_path)
    assert run("index", wheel, site.root / "a$(b)")[0] == 0
    new, old = choose("/a$(b)/", "windows, 13.0, 2.13, 3.12", "windows, 13.0, 2.13, 3.10")
    assert new["demo"]["summary"] == summary
    assert f'"{site.url}/a%24(b)/files/{wheel.name}#sha256=' in new["demo"]["commands"]
    assert old["demo"]["reason"] == "Why: none has been published for this choice."

"""The "find your wheel" page, in headless Chromium."""

import html
import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from making import Draft, tool

OFFLINE = """--disable-background-networking --disable-component-update --disable-sync
--no-first-run --disable-quic --no-proxy-server"""

# Makes each choice as a user does, and reports what each package's section then shows.
DRIVER = """<iframe src="PAGE"></iframe><pre id="out"></pre><script>
onload = () => {
  const page = frames[0].document;
  const shown = CHOICES.map((choice) => {
    choice.forEach((value, i) => {
      const select = page.forms[0].elements[i];
      select.value = value;
      select.dispatchEvent(new Event("change", {bubbles: true}));
    });
    return Object.fromEntries([...page.querySelectorAll("section")].map((section) => [
      section.firstChild.textContent,
      Object.fromEntries([...section.children].map((part) => [part.className, part.textContent])),
    ]));
  });
  out.textContent = JSON.stringify({shown, title: page.title, images: page.images.length});
};
</script>"""


@pytest.fixture
def choose(site, tmp_path):
    def choose(page, *choices):
        driver = DRIVER.replace("PAGE", page).replace(
            "CHOICES", json.dumps([c.split() for c in choices])
        )
        (site.root / "driver.html").write_text(driver)
        site.requested.clear()
        options = ["--headless", "--no-sandbox", "--disable-gpu", *OFFLINE.split()]
        options += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command = [tool("CHROMIUM"), *options, f"--user-data-dir={tmp_path}", "--dump-dom"]
        environment = os.environ | {"HOME": str(tmp_path)}
        dom = subprocess.check_output(
            [*command, f"{site.url}/driver.html"], env=environment, text=True
        )
        result = json.loads(html.unescape(re.search(r'"out">(.*?)</pre>', dom, re.S)[1]))
        assert (result["title"], result["images"]) == ("Find your wheel", 0)
        assert set(site.requested) - {"/favicon.ico"} == {"/driver.html", page}
        return result["shown"]

    return choose


def test_a_choice_gives_commands_that_work_and_the_gpus(site, choose, tmp_path):
    arm, x86 = choose("/index/", "linux_aarch64 13.0 2.13 3.12", "linux 12.4 2.6 3.11")
    channel = f"{site.url}/index/cu130/torch2.13/"
    assert (
        arm["cclabel"]["pip"] == f'pip install "cclabel==0.1.0+cu130" --extra-index-url "{channel}"'
    )
    assert arm["cclabel"]["uv"] == f'uv pip install "cclabel==0.1.0+cu130" --index "{channel}"'
    assert arm["cclabel"]["cubin"].endswith("GH200, GB200, Thor, DGX Spark")
    assert arm["cclabel"]["no"] == "Not for: Orin"
    assert arm["pterun"][""] == "pterun-0.1.0-cp312-cp312-manylinux_2_28_aarch64.whl"
    assert x86["cclabel"]["ptx"].endswith("compiles it on: RTX 5090")

    for project, stem in {"cclabel": "cclabel-0.1.0+cu124", "pterun": "pterun-0.1.0"}.items():
        options = "--isolated", "--no-deps", f"--index-url={site.url}/none/", f"--target={tmp_path}"
        subprocess.run(
            [sys.executable, "-m", *shlex.split(x86[project]["pip"]), *options], check=True
        )
        assert (tmp_path / f"{stem}.dist-info").is_dir()


def test_a_cell_that_does_not_exist_gives_the_reason(choose):
    reasons = {
        "linux 13.0 2.6 3.12": "torch 2.6 was never shipped for CUDA 13.0, only for 12.4, 12.6",
        "linux 12.4 2.4 3.14": "torch 2.4 was never shipped for Python 3.14, only for 3.10",
        "linux_aarch64 12.4 2.5 3.12": "CUDA 12.4 is absent from arch_policy_aarch64",
        "linux_aarch64 12.6 2.7 3.12": "for linux_aarch64; the nearest real cell is",
    }
    for shown, reason in zip(choose("/index/", *reasons), reasons.values(), strict=True):
        assert reason in shown["cclabel"]["reason"]
        assert "pip" not in shown["cclabel"]
        assert "pip" in shown["pterun"]


def test_a_packages_text_stays_text(site, choose, run, tmp_path):
    summary = "</script><script>document.title='x'</script><img src=x> <!-- {data} é"
    wheel = Draft.new(metadata=f"Summary: {summary}\nRequires-Python: >=3.12\n").save(tmp_path)
    assert run("index", wheel, site.root / "a$(b)")[0] == 0
    new, old = choose("/a$(b)/", "windows 13.0 2.13 3.12", "windows 13.0 2.13 3.10")
    assert new["demo"]["summary"] == summary
    assert new["demo"]["pip"].endswith('/a%24(b)/simple/"')
    assert old["demo"]["reason"] == "No wheel: none has been published for this choice."

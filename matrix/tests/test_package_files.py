"""Package files as people type and save them."""

import pytest

CLEAN = """name: demo
version: "1.10"
links_torch: false
min_pytorch: "2.10"
build_matrix:
  platforms: ["linux"]
  python: ["3.10"]
arch_list_by_cuda:
  "12.8": ["8.0", "9.0+PTX", "12.0"]
"""
ARCHES = '["8.0", "9.0+PTX", "12.0"]'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace('"', ""),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n# Café\n" + CLEAN.replace("\n", "  # why\n\n") + "arch_list:",
        CLEAN.replace('"12.8"', "cu128").replace('"3.10"', "cp310"),
        CLEAN.replace("false", "No").replace('["linux"]', "Linux"),
        CLEAN.replace(ARCHES, "8.0 9.0+PTX 12.0"),
        CLEAN.replace(ARCHES, "12.0;8.0; 9.0+ptx;8.0;"),
        CLEAN.replace(ARCHES, "sm_80, sm_90+PTX, sm_120"),
        CLEAN.replace(ARCHES, "\n    - 8.0\n    - 9.0+PTX 12.0"),
    ],
)
def test_every_spelling_gives_one_plan(workspace, text):
    workspace.write(CLEAN)
    expected = workspace.plan()
    workspace.write(text)
    assert workspace.plan() == expected
    first = next(cell for cell in expected if cell["wheel"] and cell["cuda"] == "12.8")
    assert (first["torch"], first["python"], first["arch_list"]) == (
        "2.10.0",
        "3.10",
        ["8.0", "9.0+PTX", "12.0+PTX"],
    )
    assert first["wheel"].startswith("demo-1.10+cu128-")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("link_torch: false", ":3: link_torch: unknown key; did you mean links_torch?"),
        ("platforms: [linux]", ":3: platforms: unknown key; it belongs under build_matrix"),
        (
            "build_matrix:\n  min_pytorch: 2.9",
            ":4: build_matrix.min_pytorch: unknown key; it belongs at the top",
        ),
        (
            "build_matrix:\n  platforms: [arm64]",
            ":4: build_matrix.platforms: unknown platform 'arm64'; did you mean linux_aarch64?",
        ),
        (
            "build_matrix:\n  platforms: win64",
            ":4: build_matrix.platforms: unknown platform 'win64'; did you mean windows?",
        ),
        ("build_matrix:\n  platforms: []", ":4: build_matrix.platforms: is empty"),
        (
            "build_matrix:\n  python: 3.1",
            ":4: build_matrix.python: unknown Python 3.1; did you mean 3.1",
        ),
        ("version: 2", ":3: version: duplicate key; line 2 sets it too"),
        (
            "arch_list_by_cuda:\n  12.8: 8.0\n  cu128: 9.0",
            ":5: arch_list_by_cuda.cu128: duplicate key; line 4",
        ),
        (
            "arch_list_by_cuda:\n  12.7: 8.0",
            ":4: arch_list_by_cuda.12.7: unknown CUDA line 12.7; did you mean",
        ),
        ("arch_list: 8.0 8.5", ":3: arch_list: unknown sm '8.5'; did you mean 8.6?"),
        ("arch_list: 86", ":3: arch_list: unknown sm '86'; write it like 8.6"),
        (
            "arch_list: 12.0",
            ":3: arch_list: CUDA 12.4 cannot compile 12.0; only 12.8, 12.9, 13.0, 13.2, 13.4 can. "
            "Remove it, or give that line its own list in arch_list_by_cuda",
        ),
        (
            "arch_list_by_cuda:\n  13.0: 7.0",
            ":4: arch_list_by_cuda.13.0: CUDA 13.0 cannot compile 7.0",
        ),
        ("cuda: 12.8", ":3: cuda: is '12.8', but must be true or false"),
        ("cuda: false\narch_list: 8.0", ":4: arch_list: has no meaning with `cuda: false`"),
        ("min_pytorch: [2.9]", ":3: min_pytorch: must be a single value"),
        ("build_matrix:\n\tplatforms: linux", ":4: not valid YAML"),
        ("build_matrix:\n  platforms:[linux]", ":4: build_matrix: must be lines of `key: value`"),
        ("x: " + "[" * 5000, ": not valid YAML"),
        ("#" * 70000, " is larger than the limit of 64 KiB"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_name_the_file_the_key_and_a_way_out(workspace, lines, message):
    path = workspace.write(f"name: demo\nversion: 1\n{lines}\n")
    assert f"{path}{message}" in workspace.error()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name: demo", "the key version is missing"),
        ('name: a"); fail("\nversion: 1', "is not a package name"),
        ("name: demo\nversion: one", "'one' is not a version"),
        ("name: demo\nversion: 1+cu128", "write just 1"),
        ("# Café\nname: demo".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_bad_files(workspace, text, message):
    workspace.write(text)
    assert message in workspace.error()


def test_an_sm_need_only_suit_the_lines_that_use_it(workspace):
    workspace.add(
        "  cuda: [13.0, 12.4]\narch_list: 12.0\n"
        "arch_list_by_cuda: {12.4: 9.0}\narch_list_aarch64: 11.0"
    )
    lists = {(cell["cuda"], *cell["arch_list"]) for cell in workspace.plan() if cell["wheel"]}
    assert lists == {("12.4", "9.0+PTX"), ("13.0", "12.0+PTX"), ("13.0", "11.0+PTX")}


def test_no_package_is_dropped_silently(workspace):
    assert "has no packages" in workspace.error()
    workspace.add(name="a_b")
    second = workspace.add(name="A.B")
    assert "too; rename one" in workspace.error()
    second.rename(second.with_suffix(".yaml"))
    assert "package.yaml would be ignored; name it package.yml" in workspace.error()


def test_a_non_breaking_space_is_named(workspace):
    workspace.write("# Pasted from a page.\nname:\N{NO-BREAK SPACE}demo\nversion: 1.0\n")
    assert "line 2 has a non-breaking space" in workspace.error()

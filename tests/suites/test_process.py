"""What needs a process of its own. Runs natively only."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import programs
import pytest
import signatures

import pterun

ROOT = Path(__file__).parents[2]


def python(code, **environment):
    command = [sys.executable, "-c", code]
    environment = {**os.environ, **environment}
    return subprocess.run(
        command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=60
    )


def test_each_library_is_mapped_from_the_package():
    maps = Path("/proc/self/maps").read_text().splitlines()
    mapped = {Path(line.split(None, 5)[-1]) for line in maps if "libpterun" in line}
    assert mapped == set((Path(pterun.__file__).resolve().parent / "lib").glob("*.so.*"))


def test_the_thread_count_follows_the_environment_or_the_affinity():
    code = "import os, pterun; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    code += "print(pterun.get_num_threads())"
    assert python(code).stdout == "1\n"
    assert python(code, PTERUN_NUM_THREADS="5").stdout == "5\n"
    result = python(code, PTERUN_NUM_THREADS="many")
    assert result.stdout == "1\n"
    assert "ignoring PTERUN_NUM_THREADS=many" in result.stderr


def test_an_unknown_instruction_set_is_refused():
    result = python("import pterun", PTERUN_ISA="avx3")
    assert "PTERUN_ISA is 'avx3', but must be one of [amx, avx512_bf16, " in result.stderr


def test_a_forked_child_has_a_working_pool():
    code = f"""
import os, sys
sys.path.append({str(Path(__file__).parent)!r})
import programs
programs.assert_program_matches("resnet")
if os.fork() == 0:
    programs.assert_program_matches("resnet")
    print(len(os.listdir("/proc/self/task")))
else:
    os.wait()
"""
    assert python(code, PTERUN_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1").stdout == "3\n"


def test_idle_workers_sleep():
    code = f"""
import pathlib, sys, time
sys.path.append({str(Path(__file__).parent)!r})
import programs
programs.assert_program_matches("resnet")
def states():
    return sorted(p.read_text().split()[2] for p in pathlib.Path("/proc/self/task").glob("*/stat"))
while states() != ["R", "S", "S"]:
    time.sleep(0.01)
"""
    assert python(code, PTERUN_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1").returncode == 0


def test_exit_does_not_wait_for_a_call_in_another_thread():
    code = f"""
import sys, threading
sys.path.append({str(Path(__file__).parent)!r})
import programs
program, running = programs.load("resnet"), threading.Event()
[(inputs, _)] = programs.calls("resnet")
def run_forever():
    while program(*inputs):
        running.set()
threading.Thread(target=run_forever, daemon=True).start()
running.wait()
"""
    for _ in range(3):
        result = python(code, PTERUN_NUM_THREADS="3")
        assert (result.returncode, result.stderr) == (0, "")


def test_a_file_overwritten_before_its_method_is_loaded(tmp_path):
    copy = shutil.copyfile(programs.path("resnet"), tmp_path / "model.pte")
    program = pterun.load(copy)
    copy.write_bytes(b"")
    with pytest.raises(pterun.FileError, match="has changed since the program was loaded"):
        program.load_method("forward")


def test_inspect_prints_any_name_in_any_encoding():
    arguments = ["inspect", str(signatures.path("calls_1_6_0"))]
    result = python(f"import pterun.cli; pterun.cli.main({arguments})", PYTHONIOENCODING="ascii")
    assert '(options.\\xe9 "\\U0001d11e")' in result.stdout, result.stderr


def test_the_table_in_the_docs_is_the_registrys():
    table = runpy.run_path(ROOT / "tools" / "operator_table.py")["table"]()
    assert (ROOT / "docs" / "operators.md").read_text().endswith(table), "run operator_table.py"


def test_the_example_in_the_readme_prints_what_the_readme_says():
    example = (ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
    result = python(example)
    assert result.stdout.strip() == example.rpartition("# ")[2].strip(), result.stderr


def test_the_example_of_conversations_answers_each_from_its_own_context():
    result = python(
        "import runpy; runpy.run_path('examples/conversations.py', run_name='__main__')"
    )
    answers = [
        "the dog says woof.",
        "the owl says hoot.",
        "the cat says meow.",
        "the bee says buzz.",
    ]
    assert result.stdout.splitlines() == answers, result.stderr

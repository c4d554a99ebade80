"""pterun generate and pterun chat."""

import io
import re
import signal
import subprocess
import sys

import programs
import pytest

from pterun import cli


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    def run(name, *arguments, typed=b"", status=0, model=tmp_path / "model.pte"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed)))
        assert cli.main([name, str(model), *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def test_generate_prints_text_and_then_figures(talker, command, tmp_path):
    talker(">hélp</s>")
    out, err = command("generate", "--tokenizer", tmp_path, "12>", "--temperature", 0)
    assert out == "hélp\n"
    rate = r"[\d.]+ tokens/s"
    assert re.fullmatch(rf"\[prompt: 3 tokens, {rate}; answer: 6 tokens, {rate}\]\n", err)
    assert command("generate", ">", "--max-tokens", 1).out == "h\n"
    assert command("generate", "-", "--stop", "l", typed=b"\xef\xbb\xbf>").out == "hé\n"


def test_generate_says_when_the_context_cut_it_off(talker, command):
    talker(">abcdef", context=3)
    out, err = command("generate", ">")
    assert out == "abc\n"
    assert err.endswith("pterun: the context is full, so the answer is cut off\n")


def test_mistakes_take_one_line(talker, command, tmp_path):
    talker("ab")
    resnet = programs.path("resnet")
    for arguments, options, message in [
        (["a", "--top-p", 2], {}, "top_p is 2.0"),
        (["a" * 65], {}, "the context is full"),
        (["-"], {"typed": b"\xff"}, "not valid Unicode"),
        (["a", "--tokenizer", tmp_path], {"model": resnet}, "this is no language model"),
    ]:
        (line,) = command("generate", *arguments, status=2, **options).err.splitlines()
        assert message in line


def test_a_chat_goes_on_after_a_question_that_does_not_fit(talker, command):
    talker(":ok</s>", context=24)
    typed = b"hi\r\n\r\nand more of it\r\n/clear\r\nagain\r\n/exit\r\nunread\r\n"
    out, err = command("chat", "--system", "S", typed=typed, status=2)
    assert out == "ok\nok\n"
    assert "the context is full" in err
    assert "/clear starts afresh" in err


def test_ctrl_c_stops_the_answer_but_not_the_chat(talker, tmp_path):
    talker(":xyx", context=100_000, chat_template="{{ messages[-1].content }}")
    main = "import sys, pterun.cli; sys.exit(pterun.cli.main())"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [
            sys.executable,
            "-c",
            main,
            "chat",
            tmp_path / "model.pte",
            "--stop",
            "!",
            "--temperature",
            "0",
        ],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        bufsize=0,
        **pipes,
    ) as chat:
        chat.stdin.write(b":\n")
        assert chat.stdout.read(1) == b"x"
        chat.send_signal(signal.SIGINT)
        # After any other token comes the first, which is the stop string.
        _, err = chat.communicate(b"?\n", timeout=60)
    assert chat.returncode == 0
    assert re.fullmatch(rb"\[prompt.*\n\[stopped\]\n\[prompt.*answer: 1 tokens\]\n", err)

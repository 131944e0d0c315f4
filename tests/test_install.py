"""What `make serve` installs, with stand-ins for Python, pip and the machine."""

import os
import shutil
import subprocess

import pytest

from tests.support import ROOT

INDEX = "https://download.pytorch.org/whl/cpu"
# It logs each call, and fails those that match a pattern in $FAILS. A copy in .venv keeps its version.
PYTHON = """#!/bin/sh
echo "$*" >> calls
case "$1 $2" in
    "--version "*) echo "Python 3.{minor}.0" ;;
    "-c "*) [ {minor} -ge 11 ] || exit 1 ;;
    "-m venv") rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python; cp bin/serve-head .venv/bin ;;
esac
! echo "$*" | grep -qE -e "$FAILS"
"""
NO_TORCH = "--no-index"


@pytest.fixture
def make(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()

    def run(*arguments, fails=NO_TORCH, gpu=False, system="Linux"):
        commands = {
            "python3": PYTHON.format(minor=11),
            "old": PYTHON.format(minor=9),
            "serve-head": "#!/bin/sh\necho serving",
            "nvidia-smi": f"#!/bin/sh\nexit {0 if gpu else 9}",
            "uname": f"#!/bin/sh\necho {system}",
            "timeout": '#!/bin/sh\nshift 2; "$@"',
        }
        for name, text in commands.items():
            (tmp_path / "bin" / name).write_text(text)
            (tmp_path / "bin" / name).chmod(0o755)
        (tmp_path / "calls").write_text("")
        variables = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}", "FAILS": fails}
        done = subprocess.run(["make", *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True)
        done.calls = (tmp_path / "calls").read_text()
        done.installs = [line.partition("constraints.txt ")[2] for line in done.calls.splitlines() if "install" in line]
        return done

    return run


def test_without_a_gpu_the_cpu_build_comes_first_and_once(make):
    done = make("serve")
    assert done.installs[1:] == [f"--no-deps --index-url {INDEX} torch", "--editable .[pandas,parquet]"]
    assert "--quiet" not in done.calls
    assert done.stdout.endswith("serving\n")
    assert make("serve").calls == ""


@pytest.mark.parametrize(
    ("flags", "machine", "says_size"),
    [
        ([], {"gpu": True}, True),
        (["TORCH_INDEX="], {}, True),
        ([], {"system": "Darwin"}, False),
        ([], {"fails": "nothing"}, False),  # pip has a torch already.
    ],
)
def test_where_the_index_is_not_asked(make, flags, machine, says_size):
    done = make("serve", *flags, **machine)
    assert (done.returncode, "--index-url" in done.calls, "about 3 GB" in done.stderr) == (0, False, says_size)


@pytest.mark.parametrize("failing", ["index versions", "--no-deps"])
def test_an_index_that_fails_gives_the_usual_build(make, failing):
    done = make("serve", fails=f"{NO_TORCH}|{failing}")
    assert "with CUDA: about 3 GB" in done.stderr
    assert done.stdout.endswith("serving\n")


@pytest.mark.parametrize(
    ("python", "fails", "message"),
    [
        ("old", NO_TORCH, "needs Python 3.11 or newer, and old is Python 3.9.0"),
        ("absent", NO_TORCH, "absent is not found"),
        ("python3", "-m venv", "python3-venv"),
    ],
)
def test_a_python_that_cannot_serve_leaves_no_venv(make, python, fails, message, tmp_path):
    done = make("serve", f"PYTHON={python}", fails=fails)
    assert (done.returncode, message in done.stderr, (tmp_path / ".venv").exists()) == (2, True, False)


def test_a_venv_of_an_old_python_is_replaced_and_a_sound_one_is_kept(make, tmp_path):
    make("serve", "PYTHON=old")
    subprocess.run(["bin/old", "-m", "venv"], cwd=tmp_path, env=os.environ | {"FAILS": NO_TORCH}, check=True)
    assert "-m venv --clear" in make("serve").calls
    done = make("install", "PYTHON=old")
    assert ("-m venv" in done.calls, done.installs[-1]) == (False, "--editable .[dev]")


def test_an_install_that_failed_is_tried_again(make):
    assert "serving" not in make("serve", fails="--editable").stdout
    assert make("serve").installs[-1] == "--editable .[pandas,parquet]"

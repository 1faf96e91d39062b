"""Installs the project as users do. Only its dependencies come from the test's environment."""

import json
import shutil
import subprocess
import sys
import venv

import pytest

from tests.helpers import ROOT

_NOT_SOURCE = shutil.ignore_patterns(".*", "build", "dist", "out", "*.egg-info", "__pycache__")
# For installed code, which a checkout on the PYTHONPATH would hide.
WITHOUT_PYTHONPATH = "env", "-u", "PYTHONPATH"


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(requirement, folder):
    """A new environment with ``requirement``, in a path with a space. Gives its bin folder."""
    home = folder / "my env"
    venv.create(home, symlinks=True)
    [packages] = home.glob("lib/*/site-packages")
    # A folder named in a .pth file is on the path, but its own editable installs are not.
    (packages / "dependencies.pth").write_text(
        "\n".join(p for p in sys.path if p.endswith("-packages"))
    )
    python = home / "bin" / "python"
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    call(python, "-m", "pip", "install", *flags, "--no-compile", requirement, cwd=folder)
    where = "import importlib.util as u; print(u.find_spec('transforms').origin)"
    assert call(*WITHOUT_PYTHONPATH, python, "-c", where, cwd=folder).startswith(str(home))
    return home / "bin"


def copy_source(folder):
    return shutil.copytree(ROOT, folder / "source", ignore=_NOT_SOURCE)


def as_wheel(source):
    call(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    return next(source.glob("dist/*.whl"))


def as_git_url(source):
    call("git", "init", cwd=source)
    call("git", "add", ".", cwd=source)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call("git", *identity, "commit", "--no-gpg-sign", "-m", "All", cwd=source)
    return f"git+file://{source}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_install_runs_the_main_job_outside_the_checkout(tmp_path, dump, package):
    if package is as_git_url and not shutil.which("git"):
        pytest.skip("git is not installed")
    source = copy_source(tmp_path)
    command = install(package(source), tmp_path) / "shardwright"
    shutil.rmtree(source)
    arguments = "images", dump, "-o", "out", "--workers=2", "--json"
    result = call(*WITHOUT_PYTHONPATH, command, *arguments, cwd=tmp_path)
    assert json.loads(result)["records"] == 60

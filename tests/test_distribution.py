"""What users install: a wheel, a git URL, and the wheel with no dependencies."""

import json
import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.panels import simulate

ROOT = Path(__file__).parents[1]
UV = shutil.which("uv", path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
FOLDERS = ("flows", "tasks", "sql", "expectations")
# Records the host of every connection and name look-up, in the server's process too, and stops
# any that would leave the machine.
AUDIT = """
import os, sys
def audit(event, arguments):
    address = {"socket.connect": 1, "socket.sendto": 1, "socket.getaddrinfo": 0}.get(event)
    if address is not None and (event.endswith("info") or isinstance(arguments[1], tuple)):
        host = arguments[0] if event.endswith("info") else arguments[1][0]
        with open(os.environ["HOSTS"], "a") as file:
            print(host := host.decode() if isinstance(host, bytes) else host, file=file)
        if host != "127.0.0.1":
            raise OSError(f"{host} is not loopback")
if "HOSTS" in os.environ:
    sys.addaudithook(audit)
"""

pytestmark = pytest.mark.skipif(
    not shutil.which("git") and "CI" not in os.environ, reason="git is not installed"
)


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The source as a git repository of its own, with the links that a clone has."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("trueband", "docs/tutorials", *FOLDERS):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        call("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(UV, "build", "--out-dir", folder, checkout)  # through the sdist
    return next(folder.glob("*.whl"))


def install(folder, what, dependencies):
    """A new environment. Its dependencies are borrowed from this one, without our own package."""
    call(UV, "venv", "--python", sys.executable, folder)
    call(UV, "pip", "install", "--python", folder, "--no-deps", "--compile-bytecode", what)
    if dependencies:
        packages = next(folder.glob("lib/*/site-packages"))
        (packages / "borrowed.pth").write_text(f"{site.getsitepackages()[0]}\nimport audit_hosts\n")
        (packages / "audit_hosts.py").write_text(AUDIT)
    return folder / "bin"


def init_and_run(programs, folder, environment):
    simulate(120, 6).log.to_csv(folder / "log.csv", index=False)
    call(programs / "trueband", "init", "project", "--forecasts", "log.csv", cwd=folder)
    return call(programs / "trueband", "run", "--json", cwd=folder / "project", env=environment)


def test_the_wheel_holds_every_source_file_and_nothing_at_the_top_level(checkout, wheel):
    tracked = call("git", "ls-files", cwd=checkout).stdout.split()
    sources = {
        name if name.startswith("trueband/") else f"trueband/{name.removeprefix('docs/')}"
        for name in tracked
        if "/" in name and not (checkout / name).is_symlink()
    }
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name
    } == sources


def test_the_wheel_runs_quietly_on_loopback_alone_and_serves_without_dependencies(wheel, tmp_path):
    switched = ("PREFECT_", "GX_", "DO_NOT_TRACK")
    defaults = {name: value for name, value in os.environ.items() if not name.startswith(switched)}
    defaults |= {"PREFECT_HOME": str(tmp_path / "prefect"), "HOSTS": str(tmp_path / "hosts")}
    done = init_and_run(install(tmp_path / "full", wheel, True), tmp_path, defaults)

    assert json.loads(done.stdout)["published"] and done.stderr == ""
    assert set((tmp_path / "hosts").read_text().split()) == {"127.0.0.1"}

    serve = "import trueband; print(*trueband.load('project/artifacts').band('S00', 0.0)[:3])"
    python = install(tmp_path / "bare", wheel, False) / "python"
    lower, upper, version = map(float, call(python, "-c", serve, cwd=tmp_path).stdout.split())
    assert -0.1 < lower < 0 < upper < 0.1 and version == 1


@pytest.mark.long
def test_an_install_from_a_git_url_runs(checkout, tmp_path, prefect_server):
    programs = install(tmp_path / "git", f"trueband @ git+file://{checkout}", True)
    assert json.loads(init_and_run(programs, tmp_path, os.environ).stdout)["version"] == 1

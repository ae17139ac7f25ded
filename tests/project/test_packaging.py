"""The wheel is whole, and works away from the checkout."""

import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from tests import ROOT

SOURCE_FOLDERS = ("actors", "agents", "broker", "channels", "client", "gateway", "schemas", "sdk")


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed_name(source):
    parts = source.relative_to(ROOT).parts
    nested = parts[0] == "sdk" or parts[:2] in (("agents", "models"), ("agents", "guardrails"))
    return "/".join(("interlock", *parts[nested:]))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # Built from a copy, because setuptools packs whatever an earlier build left in build/.
    copy = tmp_path_factory.mktemp("source")
    for folder in SOURCE_FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (path for path in ROOT.iterdir() if path.is_file() and not path.name.startswith(".")):
        shutil.copy(file, copy)
    python("-c", "from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=copy)
    return next(copy.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def run_installed(wheel, tmp_path_factory):
    """Runs code that finds Interlock in the installed wheel, and its dependencies in this environment."""
    site = tmp_path_factory.mktemp("site")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel, cwd=site)
    # -S skips the .pth files, and so the editable install.
    prelude = f"import sys; sys.path[:0] = {[str(site), *(p for p in sys.path if p.endswith('site-packages'))]}\n"
    return lambda code: python("-S", "-c", prelude + code, cwd=site)


def test_the_wheel_holds_every_source_file_and_nothing_else(wheel):
    sources = {
        installed_name(path)
        for folder in SOURCE_FOLDERS
        for path in (ROOT / folder).rglob("[!.]*")
        if path.is_file() and path.suffix != ".pyc"
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
    assert any(name.endswith(".lua") for name in sources)


def test_the_installed_command_runs_the_demo(run_installed):
    entry_point = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["interlock"]
    assert "scripted" in run_installed(
        f"import pkgutil; sys.argv = ['interlock', 'demo', '--yes']; sys.exit(pkgutil.resolve_name({entry_point!r})())"
    )


def test_without_its_extra_a_model_imports_and_names_the_install_command(run_installed):
    output = run_installed(
        "sys.modules['genai_prices'] = sys.modules['truststore'] = None\n"
        "from interlock import InterlockError\n"
        "from interlock.models import OpenAIChat\n"
        "try: OpenAIChat('any')\n"
        "except InterlockError as error: print(error)"
    )
    assert "pip install '.[openai]'" in output

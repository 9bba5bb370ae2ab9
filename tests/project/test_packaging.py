"""The wheel holds all that the product needs outside the checkout."""

import subprocess
import sys
import zipfile

from tests.support.caller import fetch
from tests.support.processes import ROOT, Server, scratch_env


def test_the_demo_and_its_console_run_from_a_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    assert (site / "anya2a/py.typed").is_file()
    assert "anya2a = anya2a._cli.main:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()

    code = f"import anya2a._cli.main as cli; assert cli.__file__.startswith({str(site)!r}); cli.main()"
    env = scratch_env(tmp_path, PYTHONPATH=str(site))
    done = subprocess.run(
        [sys.executable, "-Wdefault::ResourceWarning", "-c", code, "demo", "--once"],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("gets one whole answer.") == 6
    assert not list(tmp_path.rglob("*.db"))

    static = list((ROOT / "src/anya2a/_fronts/console/static").iterdir())
    paths = ["console" if file.suffix == ".html" else f"console/static/{file.name}" for file in static]
    with Server([sys.executable, "-c", code, "demo", "--port", "0"], tmp_path, {"PYTHONPATH": str(site)}) as demo:
        assert {fetch(demo.url + path).status for path in paths} == {200}

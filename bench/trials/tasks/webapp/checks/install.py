import subprocess
import venv
from pathlib import Path

from start import PYTHON

assert Path("app.py").is_file(), "there is no app.py"
needs = Path("requirements.txt")
lines = needs.read_text(encoding="utf-8").splitlines() if needs.exists() else []
has_needs = any(line.partition("#")[0].strip() for line in lines)
venv.create(".venv", clear=True, with_pip=has_needs, symlinks=PYTHON.parent.name == "bin")
if has_needs:
    subprocess.run([PYTHON, "-m", "pip", "install", "-r", "requirements.txt"], check=True)

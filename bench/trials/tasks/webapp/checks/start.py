import os
import subprocess
import sys
from pathlib import Path

PYTHON = Path(".venv", "Scripts" if os.name == "nt" else "bin", "python")

if __name__ == "__main__":
    sys.exit(subprocess.call([PYTHON, "app.py"]))

import sys
from pathlib import Path

name, *words = sys.argv[1:]
text = Path(name).read_text(encoding="utf-8").lower()
missing = [word for word in words if word.lower() not in text]
sys.exit(f"{name} does not mention {missing[0]}" if missing else 0)

"""Rerun every benchmark, one after another, or those named. Use an idle machine.

python benchmarks/all.py [sampler accuracy ...]
"""

import os
import subprocess
import sys
from pathlib import Path

NAMES = ["interfaces", "sampler", "accuracy", "laws", "reconstruction", "outline", "measure"]
NAMES += ["real_scans", "learn", "maps", "sizes", "tissue", "files"]
NAMES += ["live", "workflows", "workspace", "scale"]
WITH_WINDOW = {"live", "workflows", "workspace"}
XVFB = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"]

if __name__ == "__main__":
    failed = []
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}", flush=True)
        headless = name in WITH_WINDOW and sys.platform == "linux" and "DISPLAY" not in os.environ
        script = Path(__file__).with_name(f"{name}.py")
        if subprocess.run([*XVFB * headless, sys.executable, script], check=False).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)

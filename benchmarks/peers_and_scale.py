"""Quality, speed and scale beside the peers, in one run. It needs the extra `benchmarks`."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    for name in ("quality", "speed", "fits", "scale"):
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([sys.executable, script], check=True)

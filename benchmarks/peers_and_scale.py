"""Quality, speed and scale beside the peers, in one run. It needs the extra `benchmarks`.

Run `python benchmarks/peers_and_scale.py [PENGUINS.csv]`.
"""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    scripts = {"quality": sys.argv[1:], "speed": [], "fits": [], "scale": []}
    for name, arguments in scripts.items():
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([sys.executable, script, *arguments], check=True)

import subprocess
import sys

import pytest

# Root may write anywhere, so a file stands where each cache folder would have to be made.
KERNEL = """
import numpy as np
from pl_qtsne._kernels.simd import kernel, load, total

@kernel
def summed(numbers):
    return total(load(numbers, 0))

print(summed(np.ones((1, 8))))
"""


@pytest.mark.slow
@pytest.mark.parametrize("has_home", [True, False])
def test_kernels_run_where_their_folder_cannot_be_written(tmp_path, monkeypatch, has_home):
    (tmp_path / "module.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if has_home else home.touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(home))
    assert float(subprocess.check_output([sys.executable, tmp_path / "module.py"])) == 8
    assert any(tmp_path.rglob("*.nbi")) == has_home

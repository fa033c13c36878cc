import os
import subprocess
import sys


def test_telemetry_is_off_by_the_time_onnx_runtime_loads(tmp_path):
    stand_in = "import os; print(os.environ.get('ORT_DISABLE_TELEMETRY')); raise SystemExit"
    (tmp_path / "onnxruntime.py").write_text(stand_in)
    clean = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    command = [sys.executable, "-c", "import napari_bayes_us.outlining.network"]
    done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, check=True)
    assert done.stdout.strip() == b"1"

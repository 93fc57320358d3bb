"""Compiles the kernels while the package is built, so that no process waits for the compiler."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_DIRECTORY = "src/beliefnet/engine/backends/numba/precompiled"


class PrecompileHook(BuildHookInterface):
    def initialize(self, version, build_data):
        # Elsewhere the cache holds Numba's own files, which are tied to the sources' timestamps.
        if sys.platform != "linux" or os.environ.get("BELIEFNET_SKIP_PRECOMPILE"):
            return
        directory = Path(self.root, _DIRECTORY)
        search_path = [str(Path(self.root, "src")), *filter(None, [os.environ.get("PYTHONPATH")])]
        result = subprocess.run(
            [sys.executable, "-m", "beliefnet", "compile"],
            env=os.environ
            | {"BELIEFNET_CACHE_DIR": str(directory), "PYTHONPATH": os.pathsep.join(search_path)},
            capture_output=True,
            text=True,
        )
        if result.returncode:
            self.app.display_warning(f"The kernels will be compiled on first use:\n{result.stderr}")
            return
        for path in directory.iterdir():
            if not result.stdout.rstrip().endswith(path.name):
                shutil.rmtree(path)  # compiled from earlier sources
        build_data["artifacts"].append(f"/{_DIRECTORY}")
        build_data.update(pure_python=False, infer_tag=True)

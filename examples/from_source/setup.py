"""A package that compiles CUDA code as it is installed, and knows nothing of cujitfix."""

import subprocess
import sys

from setuptools import setup
from setuptools.command.build_py import build_py


class WithKernels(build_py):
    def run(self):
        super().run()
        library = f"{self.build_lib}/twice/libtwice.so"
        try:
            subprocess.run(["nvcc", "-shared", "-Xcompiler", "-fPIC", "twice.cu", "-o", library], check=True)
        except FileNotFoundError:
            sys.exit("nvcc: command not found")


setup(cmdclass={"build_py": WithKernels})

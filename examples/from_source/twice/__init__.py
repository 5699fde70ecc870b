import ctypes
from pathlib import Path

_number = ctypes.CDLL(str(Path(__file__).with_name("libtwice.so"))).built_with()
built_with = f"CUDA {_number // 1000}.{_number % 1000 // 10}"

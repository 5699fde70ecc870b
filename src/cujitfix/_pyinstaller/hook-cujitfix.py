"""Tells PyInstaller of the stand-in headers, and of the modules that are imported by name."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

datas = collect_data_files("cujitfix", subdir="compiler/standard_headers")
hiddenimports = collect_submodules("cujitfix.catalog.packages")

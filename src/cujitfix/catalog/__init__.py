"""The tables: parts, packages, layouts and architectures. They hold what cujitfix knows, and do nothing."""

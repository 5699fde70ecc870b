"""The tables: parts, consumers, layouts and architectures. They hold what cujitfix knows, and do nothing."""

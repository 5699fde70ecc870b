# cujitfix hook, format 2. `cujitfix hook remove` turns it off, and so does deleting zz-cujitfix-hook.start.
try:
    import cujitfix_hook
except Exception:
    pass
def start():
    pass

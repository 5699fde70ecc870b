"""Says what is wrong: from a log, from an exception, or by examining this machine."""

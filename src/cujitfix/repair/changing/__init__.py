"""Changes packages as a transaction, for `fix --change-packages` and `fix --undo`."""

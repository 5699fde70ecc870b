"""Works out remedies for this machine, words them, and carries out those that fetch."""

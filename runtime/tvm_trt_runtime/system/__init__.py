"""Files, signals, forks and the terminal. Nothing here knows of models."""

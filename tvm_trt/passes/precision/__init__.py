"""Mixed precision: which nodes stay in float32, and the casts around the rest."""

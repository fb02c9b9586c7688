"""Runs the two halves of a batch at once, so that each fills the gaps of the other."""

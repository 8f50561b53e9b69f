"""Fidelity `fast`: distils the model into a cheaper student, and finds when to trust it."""

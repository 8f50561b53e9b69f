"""How the live model is doing: drift, labels that came later, and rows to label."""

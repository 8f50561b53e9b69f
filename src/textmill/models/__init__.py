"""Models as folders, and all that runs them. Nothing here knows the warehouse."""

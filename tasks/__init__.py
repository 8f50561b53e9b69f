"""What is done: plain functions, with a planner and an executor over them."""

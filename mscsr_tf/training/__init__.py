"""Recipes, tasks, the training loop and the run directory."""

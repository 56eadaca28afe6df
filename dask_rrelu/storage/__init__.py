"""Writes that are complete or absent: models, checkpoints and predictions."""

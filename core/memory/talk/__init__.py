"""Keeps what groups say to each other, and reads it back for the model."""

"""What the model can do, and who may have it done."""

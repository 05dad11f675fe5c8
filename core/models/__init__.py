"""Language models: the wires, and the keys, limits, retries and fallbacks around them."""

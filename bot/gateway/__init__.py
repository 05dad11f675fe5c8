"""Between the sensors and the engine: who is this, may they, which session, and back."""

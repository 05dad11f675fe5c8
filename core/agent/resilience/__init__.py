"""What keeps a turn's input from being lost to a crash, an outage or a long wait."""

"""The parts of the webhook sensor."""

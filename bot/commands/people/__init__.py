"""Commands about who has access."""

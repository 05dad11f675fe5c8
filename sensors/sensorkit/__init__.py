"""What sensors share."""

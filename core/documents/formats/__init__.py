"""The converters, one for each format. Only the capped child process imports them."""

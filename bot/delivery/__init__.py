"""Takes replies and notices to the chats that get them."""

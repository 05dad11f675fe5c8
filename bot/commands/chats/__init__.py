"""`/chat` and `/chats`, which set chats up."""

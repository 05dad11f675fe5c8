"""The service: chats, processes and HTTP."""

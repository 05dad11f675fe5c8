"""Libraries: documents from a folder, a wiki or the chat, copied and indexed for searching."""

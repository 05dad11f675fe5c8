"""Reading the files that people bring: documents as text with its places, and pictures."""

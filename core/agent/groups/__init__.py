"""What a turn does only in a group: it takes one asker at a time, and is shown the talk."""

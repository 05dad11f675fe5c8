"""What each chat has been set up with: changing it, checking it, and applying it to turns."""

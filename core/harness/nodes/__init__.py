"""The built-in node types: one folder each, laid out as a node of one's own is."""

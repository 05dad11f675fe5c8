"""The engine. It never imports `bot`, and knows no messenger."""

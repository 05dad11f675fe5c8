"""Reads documents, wiki pages, sheets and Bitables as the app, for those who may open them."""

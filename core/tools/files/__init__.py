"""The FileSystem tool, and the one way in which the service opens a workspace's files."""

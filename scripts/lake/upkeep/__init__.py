"""Keeps a lake healthy: maintenance, checks, backups, and the move to a team lake."""

"""What each node last ran on, and what has changed since."""

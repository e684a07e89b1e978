"""What takes the space, and giving back what nothing needs."""

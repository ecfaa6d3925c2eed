"""What one fit means."""

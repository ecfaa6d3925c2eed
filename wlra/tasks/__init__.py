"""Jobs made of solves."""

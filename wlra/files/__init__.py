"""Reading tables and instances; writing and loading results."""

"""`sigexp hash`: codes and neighbours for a user's own vectors."""

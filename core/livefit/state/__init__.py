"""Where shards are kept in memory, which rows go to which, and how they are stored."""

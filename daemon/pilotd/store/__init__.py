"""SQLite: migrations, the journal that writes, and the queries that read."""

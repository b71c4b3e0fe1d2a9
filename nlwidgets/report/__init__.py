"""Results for reading: tables, summaries and static figures."""

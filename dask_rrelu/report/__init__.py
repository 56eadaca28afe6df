"""Progress and summaries, from plain records."""

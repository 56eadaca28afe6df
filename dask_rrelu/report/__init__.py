"""Progress, summaries, plots and the HTML page, from plain records."""

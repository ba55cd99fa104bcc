"""Text, plots and reports."""

"""Arrays, tables, files and Gymnasium, in and out."""

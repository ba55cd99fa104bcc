"""Work that the sparse operator can skip without changing a backup. They are private to it."""

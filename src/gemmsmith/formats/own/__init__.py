"""gemmsmith's libraries, journals and records."""

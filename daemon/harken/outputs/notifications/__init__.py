"""Tell people of firsts, chosen species and deaf sources; see docs/notifications.md."""

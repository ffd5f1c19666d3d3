"""The database of a state folder: its schema, migrations and typed queries. All SQL is here."""

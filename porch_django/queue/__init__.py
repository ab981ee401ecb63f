"""Jobs as rows: how they are defined, stored, chosen and changed. No threads live here."""

"""Every use of a name that Django does not document. Tests fail if one of them changes."""

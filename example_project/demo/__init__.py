"""Shows the shop off. A project that copies the shop can leave this app out."""

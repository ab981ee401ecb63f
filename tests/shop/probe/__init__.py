"""An app that lets tests watch the shop, and interrupt it, from inside its processes."""

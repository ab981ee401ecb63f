"""What one copy of the shop keeps to itself: its data folder and its secrets."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

_chosen = os.environ.get("SHOP_DATA_DIR", "").strip()
DATA_DIR = Path(_chosen or Path(__file__).parent / "data").expanduser().resolve()
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)


def secret(name: str, size: int = 32) -> str:
    """From the environment, or else from a file that the first run writes."""
    if given := os.environ.get(f"SHOP_{name.upper()}", "").strip():
        return given
    path = DATA_DIR / name
    if not path.exists():
        # A link appears whole or not at all, so processes that start together agree.
        with tempfile.NamedTemporaryFile("w", dir=DATA_DIR) as draft, suppress(FileExistsError):
            print(secrets.token_hex(size), file=draft, flush=True)
            path.hardlink_to(draft.name)
    return path.read_text().strip()

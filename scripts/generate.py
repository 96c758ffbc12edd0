"""Write the generated files. With --check, fail if they are stale."""

import subprocess
import sys
from pathlib import Path

from pilotd_client.cli.units import Units
from scripts.generate_reference import reference
from scripts.generate_sdk import sdk
from scripts.generate_statuses import status_pages
from scripts.generate_typescript import typescript

ROOT = Path(__file__).parent.parent
SDK = "clients/python/pilotd_client/generated.py"


def formatted(source: str) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", SDK]
    done = subprocess.run(command, input=source, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def main() -> None:
    wanted = {ROOT / SDK: formatted(sdk()), ROOT / "docs/api-reference.md": reference()}
    wanted[ROOT / "clients/typescript/src/generated.ts"] = typescript()
    wanted |= status_pages(ROOT / "docs")
    for kind in ("system", "user"):
        units = Units(system=kind == "system")
        wanted[ROOT / "systemd" / kind / "pilotd.service"] = units.service()
        wanted[ROOT / "systemd" / kind / "pilotd.socket"] = units.socket()
    write(wanted)


def write(wanted: dict[Path, str]) -> None:
    stale = [path for path, text in wanted.items() if not path.exists() or path.read_text() != text]
    if stale and "--check" in sys.argv:
        sys.exit(f"Stale: {', '.join(path.name for path in stale)}. Run `make generate`.")
    for path in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(wanted[path])


if __name__ == "__main__":
    main()

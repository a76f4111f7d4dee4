"""The command's entry point."""

import sys
from typing import NoReturn

from howfar.core.machine import require_polars
from howfar.core.messages import HowfarError


def main() -> NoReturn:
    try:
        require_polars()
    except HowfarError as error:
        print(f"howfar: error: {error}", file=sys.stderr)
        sys.exit(2)
    from howfar.cli import app

    app.main()


if __name__ == "__main__":
    main()

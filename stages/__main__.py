"""What `stage.sh` starts. Under `adame run`, a process that has done the imports takes over."""

import sys

from .server import hand_over

if __name__ == "__main__":
    if (code := hand_over()) is not None:
        sys.exit(code)

    from .cli import main

    main()

"""`python -m lib` is `question-study`, for launchers that want a module."""

from lib.cli import main

raise SystemExit(main())

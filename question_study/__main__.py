"""`python -m question_study` is `question-study`, for launchers that want a module."""

from question_study.cli.main import main

raise SystemExit(main())

"""`python -m mdpkit` is the command."""

from mdpkit.cli.main import main

raise SystemExit(main())

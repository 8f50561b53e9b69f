from textmill.cli.app import main

raise SystemExit(main())

from edge_monitor.cli import main

raise SystemExit(main())

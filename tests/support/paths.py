"""Where the checkout, the build under test and the outside data are."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FLEETPROF_BUILD", SOURCE / "build")).resolve()
SHARED = SOURCE.parent / "shared"

CLI = BUILD / "bin/fleetprof"
AGENT = BUILD / "bin/fleetprof-agent"
COLLECTOR = BUILD / "bin/fleetprof-collector"
WORKLOAD = BUILD / "tests/workloads/workload"
STORMS = BUILD / "tests/workloads/storms"
RELAY = BUILD / "tests/workloads/relay"
DYNAMIC_WORKLOAD = BUILD / "tests/workloads/workload-dynamic"

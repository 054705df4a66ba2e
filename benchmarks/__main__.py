import asyncio
import os
import sys
import tempfile

from benchmarks import commands, failover, features, hooks, lxd, machines, moves, offers, scale, stacks, tosca
from benchmarks.harness import CONTROLLER, COVEY, missed, run

BENCHMARKS = {
    function.__name__: function
    for function in (
        commands.bootstrap,
        commands.short_commands,
        commands.client_calls,
        machines.deploy,
        machines.many_units,
        hooks.ops_hook,
        hooks.hook_tools,
        hooks.log_calls,
        hooks.peers,
        machines.exec_everywhere,
        lxd.lxd_machines,
        features.bundles,
        features.actions_and_secrets,
        offers.offers,
        moves.migration,
        moves.large_migration,
        moves.backup,
        failover.failover,
        stacks.stacks,
        tosca.tosca,
        tosca.services,
        scale.many_agents,
        scale.hook_commits,
        scale.large_model,
        scale.many_relations,
        scale.empty_models,
    )
}


def main() -> None:
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"unknown: {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    os.environ.pop("COVEY_MODEL", None)
    with tempfile.TemporaryDirectory(prefix="covey-bench-") as os.environ["COVEY_HOME"]:
        run(COVEY, "bootstrap", "local", CONTROLLER)  # also installs mongod, which no figure includes
        try:
            with asyncio.Runner() as runner:  # one loop, since gRPC finishes calls after their channels close
                for name in sys.argv[1:] or BENCHMARKS:
                    runner.run(BENCHMARKS[name]())
        finally:
            run(COVEY, "kill-controller", CONTROLLER, "--no-prompt")
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)


main()

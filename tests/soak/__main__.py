import argparse
import asyncio
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import msgspec
from tests.soak import campaign, promises, rig
from tests.soak.bugs import BUGS
from tests.soak.faults import FAULTS
from tests.soak.history import History

from covey_system.files import remove_tree

parser = argparse.ArgumentParser(
    "python -m tests.soak", description="Injects faults, and judges the history."
)
parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 11), help="default: 1 to 10")
parser.add_argument("--faults", type=int, default=50, help="for each seed")
parser.add_argument("--only", nargs="+", choices=FAULTS, default=[], help="these faults, in turn")
parser.add_argument("--plant", choices=BUGS, help="a bug, which the checker should report")
parser.add_argument("--patience", type=float, default=180, help="seconds for all to converge")
parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
args = parser.parse_args()


def judge(seed):
    """Returns the history, and whether it keeps every promise. If not, its files are kept."""
    folder = Path(tempfile.mkdtemp(prefix=f"covey-soak-{seed}-"))
    if subprocess.run(
        rig.sandboxed("tests.soak", *sys.argv[1:], "--seeds", seed, "--folder", folder), check=False
    ).returncode:
        print(f"seed {seed}: the campaign itself failed; see {folder}", flush=True)
        return History(), False
    history = msgspec.json.decode((folder / "history.json").read_bytes(), type=History)
    broken = promises.broken(history)
    print(f"seed {seed}: {summary([history])}", flush=True)
    for name, ways in broken.items():
        print(f"  BROKEN {name}: {len(ways)} times", *ways[:3], sep="\n    ", flush=True)
    print(f"  see {folder}", flush=True) if broken and not args.plant else remove_tree(folder)
    return history, not broken


def summary(histories):
    outcomes = Counter(op.outcome for history in histories for op in history.ops)
    counts = {
        "faults": sum(len(history.faults) for history in histories),
        "calls acknowledged": outcomes["ok"],
        "unanswered": outcomes["unknown"],
        "hooks": sum(len(runs) for history in histories for runs in history.hooks.values()),
        "changes of owner": sum(len(one) - 1 for history in histories for one in history.tenures.values()),
        "migrations": sum(history.moves for history in histories),
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items())


if rig.is_sandboxed():
    names = args.only or (args.plant and BUGS[args.plant].faults)
    made = asyncio.run(
        campaign.run(args.folder, args.seeds[0], args.faults, names, args.plant, args.patience)
    )
    (args.folder / "history.json").write_bytes(msgspec.json.encode(made))
elif reason := rig.why_not():
    sys.exit(f"the campaign cannot run: {reason}")
else:
    histories, verdicts = zip(*map(judge, args.seeds), strict=True)
    print(f"in all: {summary(histories)}; {verdicts.count(False)} of {len(verdicts)} seeds broke a promise")
    print(
        *(f"{count} {name}" for name, count in Counter(f[2] for h in histories for f in h.faults).items()),
        sep=", ",
    )
    sys.exit(not all(verdicts))

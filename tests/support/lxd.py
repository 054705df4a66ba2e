"""A real LXD of the tests' own, in a network namespace with no way out, and a Debian image for it."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.cli import Cli, eventually

from covey_system.files import cache_folder, locked, remove_tree

PROGRAMS = ("lxd", "lxc", "debootstrap", "dnsmasq", "dpkg-scanpackages", "ip", "newuidmap")

_BUILD_IMAGE = r"""
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | head -n1)
debootstrap --variant=minbase \
    --include=systemd,systemd-sysv,udev,dbus,python3,openssh-server,iproute2,ca-certificates,sudo \
    bookworm rootfs "$mirror"
printf '[Match]\nName=eth0\n[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\nIPv6AcceptRA=no\nLLMNR=no\n' \
    >rootfs/etc/systemd/network/eth0.network
systemctl -q --root=rootfs enable systemd-networkd
systemctl -q --root=rootfs mask systemd-binfmt.service apt-daily.timer apt-daily-upgrade.timer
: >rootfs/etc/machine-id; : >rootfs/etc/resolv.conf
echo '127.0.0.1 localhost' >rootfs/etc/hosts
rm -f rootfs/etc/hostname rootfs/var/cache/apt/archives/*.deb rootfs/var/lib/apt/lists/*_*

# Containers have no way out, so what charms install comes from a repository in the image.
echo 'deb [trusted=yes] file:/srv/debs ./' >rootfs/etc/apt/sources.list
mkdir -p rootfs/srv/debs/partial
apt-get -qq -y -d --no-install-recommends -o Dir::State::status="$PWD/rootfs/var/lib/dpkg/status" \
    -o Dir::Cache::archives="$PWD/rootfs/srv/debs" install nginx-light lxd dnsmasq-base nftables
(cd rootfs/srv/debs && dpkg-scanpackages . >Packages)

# Where the host keeps cpu and cpuacct apart, systemd fails to mount them, which a nested LXD cannot bear.
mkdir -p rootfs/etc/systemd/system/lxd.service.d
printf '[Service]\nExecStartPre=/bin/sh /etc/mend-cgroups\n' >rootfs/etc/systemd/system/lxd.service.d/a.conf
cat >rootfs/etc/mend-cgroups <<'END'
grep -q :cpu: /proc/self/cgroup && cd /sys/fs/cgroup && [ -L cpu ] || exit 0
mount -o remount,bind,rw .; mount --options-source=disable -o remount,rw -t tmpfs tmpfs .
for name in cpu cpuacct; do rm $name; mkdir $name; mount -t cgroup -o $name cgroup $name; done
END

printf 'architecture: %s\ncreation_date: %s\nproperties: {os: debian, release: bookworm}\n' \
    "$(uname -m)" "$(date +%s)" >metadata.yaml
tar -czf meta.tar.gz metadata.yaml
tar -C rootfs --numeric-owner -cf rootfs.tar.new .
rm -rf rootfs; mv rootfs.tar.new rootfs.tar
"""

# `ip netns exec` hides the cgroup mounts. The dead proxy stops LXD's call home when it starts.
_DAEMON = """
if grep -q : <(grep -v '^0::' /proc/self/cgroup); then
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    for name in cpu cpuacct cpuset memory devices freezer blkio pids; do
        mkdir /sys/fs/cgroup/$name; mount -t cgroup -o $name cgroup /sys/fs/cgroup/$name
    done
    mkdir /sys/fs/cgroup/{systemd,unified}
    mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
    mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
else
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
fi
https_proxy=http://127.0.0.1:9 HTTPS_PROXY=http://127.0.0.1:9 lxd &
wait $!
"""

_SET_UP = """
lxd waitready --timeout 60
lxc storage create default dir
lxc network create lxdbr0 ipv4.address=$NET.1/24 ipv4.nat=false ipv4.firewall=false ipv4.routing=false \
    ipv4.dhcp.ranges=$NET.10-$NET.200 ipv6.address=none ipv6.firewall=false raw.dnsmasq=no-resolv
lxc profile device add default root disk path=/ pool=default
lxc profile device add default eth0 nic network=lxdbr0 name=eth0
ip link add $NAME type veth peer name host0 netns $NAME
ip -n $NAME link set host0 master lxdbr0 up
ip addr add $NET.254/24 dev $NAME; ip link set $NAME up
lxc image import "$IMAGE/meta.tar.gz" "$IMAGE/rootfs.tar" --alias debian12
"""


def why_not():
    """Why LXD cannot run here, if it cannot."""
    if os.geteuid():
        return "LXD needs root"
    missing = [program for program in PROGRAMS if not shutil.which(program)]
    return missing and f"LXD needs {', '.join(missing)}; .ci/run shows the packages"


def image():
    folder = cache_folder() / "test-image-2"
    with locked(folder):
        if not (folder / "rootfs.tar").exists():
            remove_tree(folder / "rootfs")
            _shell(_BUILD_IMAGE, cwd=folder)
    return folder


class Lxd:
    def __init__(self, folder):
        self.name, self.net = f"lxt{secrets.token_hex(4)}", f"10.202.{secrets.randbelow(250)}"
        self.socket = folder / "unix.socket"
        self.env = {"LXD_DIR": str(folder), "LXD_CONF": str(folder / "client")}

    def __call__(self, *words, input=None):
        """Runs `lxc`."""
        command = ["lxc", *map(str, words)]
        return subprocess.check_output(
            command, env=os.environ | self.env, text=True, input=input or ""
        ).strip()

    def succeeds(self, *words):
        with suppress(subprocess.CalledProcessError):
            self(*words)
            return True
        return False

    def instances(self):
        return self("list", "-cn", "-fcsv").split()


@contextmanager
def running_lxd():
    folder = Path(tempfile.mkdtemp(prefix="lxd-"))
    folder.chmod(0o711)
    lxd = Lxd(folder)
    env = os.environ | lxd.env | {"NAME": lxd.name, "NET": lxd.net, "IMAGE": str(image())}
    _shell("ip netns add $NAME; ip -n $NAME link set lo up", env=env)
    apart = "unshare", "--cgroup", "--pid", "--fork", "--mount-proc", "--kill-child"
    with (folder / "daemon.log").open("wb") as log:
        daemon = subprocess.Popen(
            ["ip", "netns", "exec", lxd.name, *apart, "bash", "-c", _DAEMON], env=env, stdout=log, stderr=log
        )
    try:
        _shell(_SET_UP, env=env)
        yield lxd
    finally:
        subprocess.run(
            ["lxd", "shutdown", "--force", "--timeout", "1"], env=env, check=False, capture_output=True
        )
        daemon.kill()
        daemon.wait()
        _shell("ip link del $NAME || true; ip netns del $NAME", env=env)
        remove_tree(folder)


def two_users(lxd, tmp_path):
    """Two people with the same LXD, and the same SSH key."""
    (tmp_path / ".ssh").mkdir()
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / ".ssh/id_ed25519"], check=True
    )
    env = lxd.env | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(cache_folder().parent), "SSH_AUTH_SOCK": ""}
    clis = [Cli(tmp_path / name, **env) for name in ("first", "second")]
    yield clis
    for cli in clis:
        for name in cli.json("controllers")["controllers"]:
            cli("kill-controller", name, "--no-prompt", "--abandon")
    for name in lxd.instances():
        lxd("delete", "--force", name)


def ssh_host(lxd, home, name, *options):
    lxd("launch", "-q", "debian12", name, *options)
    lxd(
        "exec",
        name,
        "--",
        "sh",
        "-c",
        "mkdir -p /root/.ssh; cat >/root/.ssh/authorized_keys",
        input=(home / ".ssh/id_ed25519.pub").read_text(),
    )
    address = eventually(lambda: lxd("list", f"^{name}$", "-c4", "-fcsv").partition(" ")[0])
    lxd("exec", name, "--", "sh", "-c", "until systemctl -q is-active ssh; do sleep 0.1; done")
    with (home / ".ssh/known_hosts").open("a") as known:
        print(address, lxd("exec", name, "--", "cat", "/etc/ssh/ssh_host_ed25519_key.pub"), file=known)
    return address


def _shell(script, **options):
    done = subprocess.run(
        ["bash", "-ec", script],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        **options,
    )
    assert not done.returncode, done.stdout[-2000:] + done.stderr[-2000:]

"""Shell scripts that ready a machine's own LXD or Incus for containers, and undo that."""

_FIND = """
PATH=$PATH:/snap/bin
find_lxd() {
    for socket in /var/snap/lxd/common/lxd /var/lib/lxd /var/lib/incus; do
        socket=$socket/unix.socket
        [ ! -S $socket ] || return 0
    done
    return 1
}
client() {
    case $socket in *incus*) program=incus ;; *) program=lxc ;; esac
    $program --force-local "$@" </dev/null
}
"""

# Its last line is the socket and the profiles to use. Output goes to a file, so that a lost connection
# does not end an installation halfway.
PREPARE = f"""set -eu
{_FIND}
exec 9>>/run/covey-lxd.lock; flock 9
log=/var/lib/covey/lxd.log; exec 3>&1 >$log 2>&1
trap '[ $? = 0 ] || tail -n 3 $log >&3' EXIT

if ! find_lxd; then
    if command -v snap; then
        snap install lxd
    else
        export DEBIAN_FRONTEND=noninteractive
        apt-get update -qq
        package=$(apt-cache show lxd | grep -q '^Depends:.*liblxc' && echo lxd || echo incus)
        apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 \\
            $package dnsmasq-base nftables
    fi
    find_lxd
fi

# A host that is itself a container has fewer ids to give than the package assumes.
read -r _ _ ids </proc/self/uid_map
if IFS=: read -r _ first count < <(grep ^root: /etc/subuid) &&
    ((first + count > ids && ids - first >= 65536)); then
    sed -i "s/:$first:$count$/:$first:$((ids - first))/" /etc/subuid /etc/subgid
    systemctl try-restart lxd.service incus.service || true
fi

# An LXD that its owner has set up is used as it is.
default=$(client profile device show default)
if grep -q 'type: nic' <<<"$default" && grep -q 'path: /$' <<<"$default"; then
    echo $socket default >&3; exit
fi
client storage show covey || client storage create covey dir
client network show coveybr0 || client network create coveybr0 ipv6.address=none
client profile show covey || client profile create covey
client profile device get covey root path || client profile device add covey root disk path=/ pool=covey
client profile device get covey eth0 network || client profile device add covey eth0 nic network=coveybr0
echo $socket covey >&3
"""

# Only the model's containers, with no controller's tag: this LXD may also be the model's cloud.
CLEAR = f"""{_FIND}
model=$(grep -o '"covey-model":"[^"]*' /var/lib/covey/tags.json | cut -d '"' -f 4)
if [ -n "$model" ] && [ -e /var/lib/covey/lxd.log ] && find_lxd; then
    client list -f csv -c n,user.covey.original,user.covey-model,user.covey-controller |
        sed -n "s/^\\(.*\\),\\1,$model,$/\\1/p" | while read -r name; do client delete --force "$name"; done
    client profile delete covey && client network delete coveybr0 && client storage delete covey
fi >/dev/null 2>&1
"""

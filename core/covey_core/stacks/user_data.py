"""A server's user data as one shell script, so that the agent can run it with no cloud-init."""

import email
from collections.abc import Callable, Iterator
from shlex import join, quote
from typing import Any

from covey_core.errors import Invalid, Refused, suggest

CLOUD_CONFIG = "#cloud-config"
_INSTALL = """if command -v apt-get >/dev/null; then DEBIAN_FRONTEND=noninteractive apt-get -y {apt}
else dnf -y {dnf}; fi"""
_FILE_KEYS = ("path", "content", "encoding", "permissions", "owner", "append")
_DECODERS = {
    "": "cat",
    "text/plain": "cat",
    **dict.fromkeys(("b64", "base64"), "base64 -d"),
    **dict.fromkeys(("gz+b64", "gz+base64", "gzip+b64", "gzip+base64"), "base64 -d | gzip -d"),
}
_KEYS = (
    *("bootcmd", "write_files", "hostname", "ssh_authorized_keys", "package_update", "package_upgrade"),
    *("packages", "runcmd", "final_message", "merge_how"),
)


def as_script(text: str, read_yaml: Callable[[str], Any]) -> str:
    """As with cloud-init, a step that fails stops no other, and each cloud-config runs before any script."""
    parts = sorted(_parts(text), key=lambda part: not part.startswith(CLOUD_CONFIG))
    steps = (step for part in parts for step in _steps(part, read_yaml))
    return "\n".join(
        ["#!/bin/sh", "failed=0", *(f"(\n{step}\n) || failed=$?" for step in steps), "exit $failed"]
    )


def authorise(key: str) -> str:
    return f"mkdir -p -m 700 /root/.ssh; printf '%s\\n' {quote(key)} >>/root/.ssh/authorized_keys"


def set_password(password: str) -> str:
    if "\n" in password:
        raise Invalid("admin_pass cannot hold a line break")
    return f"printf 'root:%s\\n' {quote(password)} | chpasswd"


def _parts(text: str) -> Iterator[str]:
    if not text.lower().startswith(("content-type:", "mime-version:")):
        yield from filter(str.strip, [text.lstrip("\ufeff\r\n ")])
        return
    for part in email.message_from_string(text).walk():
        if isinstance(body := part.get_payload(decode=True), bytes):
            is_config = part.get_content_type() == "text/cloud-config"
            yield from _parts(f"{CLOUD_CONFIG}\n" * is_config + body.decode(errors="replace"))


def _steps(part: str, read_yaml: Callable[[str], Any]) -> Iterator[str]:
    if part.startswith("#!"):
        yield f'f="$0.part"; printf %s {quote(part)} >"$f"; chmod 700 "$f"; "$f"'
    elif part.startswith(CLOUD_CONFIG):
        try:
            yield from _cloud_config(read_yaml(part) or {})
        except (AttributeError, KeyError, TypeError):
            raise Invalid(
                "its cloud-config does not have the form that cloud-init's documentation gives"
            ) from None
    else:
        raise Refused(f'user data must start with "#!" or "{CLOUD_CONFIG}", or be a MIME archive of those')


def _cloud_config(config: dict[str, Any]) -> Iterator[str]:
    _refuse_unknown("cloud-config", config, _KEYS)
    yield from map(_command, config.get("bootcmd") or ())
    yield from map(_write_file, config.get("write_files") or ())
    if name := config.get("hostname"):
        yield f"echo {quote(name)} >/etc/hostname; hostname {quote(name)}"
    yield from map(authorise, config.get("ssh_authorized_keys") or ())
    if packages := [one if isinstance(one, str) else "=".join(one) for one in config.get("packages") or ()]:
        config = {**config, "package_update": True}
    if config.get("package_update") or config.get("package_upgrade"):
        yield _INSTALL.format(apt="update", dnf="makecache")
    if config.get("package_upgrade"):
        yield _INSTALL.format(apt="upgrade", dnf="upgrade")
    if packages:
        yield _INSTALL.format(apt=f"install {join(packages)}", dnf=f"install {join(packages)}")
    if commands := config.get("runcmd"):
        yield "\n".join(map(_command, commands))
    if message := config.get("final_message"):
        yield f"printf '%s\\n' {quote(message)}"


def _command(command: Any) -> str:
    return command if isinstance(command, str) else join(map(str, command))


def _write_file(file: dict[str, Any]) -> str:
    _refuse_unknown("write_files", file, _FILE_KEYS)
    if (encoding := file.get("encoding", "")) not in _DECODERS:
        raise Refused(f'write_files cannot have the encoding "{encoding}"{suggest(encoding, _DECODERS)}')
    path, mode = quote(file["path"]), file.get("permissions", "0644")
    arrow, mode = ">>" if file.get("append") else ">", f"{mode:o}" if isinstance(mode, int) else mode
    return (
        f'set -e; mkdir -p "$(dirname {path})"; umask 077\n'
        f"printf %s {quote(file.get('content', ''))} | {_DECODERS[encoding]} {arrow}{path}\n"
        f"chmod {quote(mode)} {path}" + (f"; chown {quote(file['owner'])} {path}" if "owner" in file else "")
    )


def _refuse_unknown(what: str, given: dict[str, Any], known: tuple[str, ...]) -> None:
    for key in sorted(given.keys() - set(known)):
        raise Refused(f'Covey does not support "{key}" in {what}{suggest(key, known)}')

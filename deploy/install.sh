#!/usr/bin/env bash
# Installs Edge Monitor as a systemd service, from this checkout. Run it again to upgrade:
# the configuration, passwords and state are kept.
#
#   --broker  also give this box's Mosquitto logins, an ACL, persistence and long queues
#   --gpu     let the service use an NVIDIA GPU
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
venv=/opt/edge-monitor etc=/etc/edge-monitor units=/etc/systemd/system

refuse() { echo "install.sh: $*" >&2; exit 2; }

broker=false gpu=false
for option; do
    case $option in
        --broker) broker=true ;;
        --gpu) gpu=true ;;
        *) refuse "unknown option $option; there are --broker and --gpu" ;;
    esac
done
((EUID == 0)) || refuse "run it as root, with sudo"
! $broker || command -v mosquitto_passwd >/dev/null || refuse "install Mosquitto first"
umask 022

[[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv $venv
$venv/bin/pip install --quiet --constraint "$here/../constraints.txt" "$here/.."
ln -sf $venv/bin/edge-monitor /usr/local/bin/edge-monitor

install -d $etc
[[ -e $etc/password ]] || (umask 077 && head -c 24 /dev/urandom | base64 >$etc/password)
if [[ ! -e $etc/monitor.toml ]]; then
    login='username = "edge-monitor"\npassword_file = "password"'
    $broker || login=$(sed 's/^/# /; s/\\n/\\n# /' <<<"$login")
    sed -e 's|^device = .*|&\nstate_dir = "/var/lib/edge-monitor"|' \
        -e "0,/^port = .*/s//&\n$login/" "$here/../monitor.toml" >$etc/monitor.toml
fi

if $broker; then
    passwords=/etc/mosquitto/edge-monitor.passwords
    if [[ ! -e $passwords ]]; then
        # Hashed in place, so that the password is never on a command line.
        install -m 600 /dev/null $passwords
        echo "edge-monitor:$(<$etc/password)" >$passwords
        mosquitto_passwd -U $passwords
        chown mosquitto: $passwords
    fi
    keep() { [[ -e $2 ]] || install -m 644 "$1" "$2"; }
    keep "$here/mosquitto.acl" /etc/mosquitto/edge-monitor.acl
    keep "$here/mosquitto.conf" /etc/mosquitto/conf.d/edge-monitor.conf
    systemctl restart mosquitto
    grep -q '^username' $etc/monitor.toml ||
        echo "The broker now needs a login: set username and password_file in $etc/monitor.toml"
fi

install -m 644 "$here/edge-monitor.service" "$here/edge-monitor@.service" $units
if $gpu || [[ -e $units/edge-monitor.service.d/gpu.conf ]]; then
    install -D -m 644 "$here/gpu.conf" $units/edge-monitor.service.d/gpu.conf
    install -D -m 644 "$here/gpu.conf" $units/edge-monitor@.service.d/gpu.conf
fi
systemctl daemon-reload

# A daemon that is running goes on doing so if its configuration no longer passes.
$venv/bin/edge-monitor check --config $etc/monitor.toml >/dev/null
if [[ -z $(systemctl list-units --plain --no-legend 'edge-monitor*.service') ]]; then
    systemctl enable --now edge-monitor
else
    systemctl restart 'edge-monitor*.service'
fi
echo "Edge Monitor is running. Edit $etc/monitor.toml, then: systemctl reload edge-monitor"

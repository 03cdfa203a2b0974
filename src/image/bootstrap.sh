#!/bin/bash
# Writes a Debian root filesystem to stdout as a tar archive, with the kernel and its modules as one more member,
# ./cordon-kernel.tar, and the package registries as another, ./cordon-registries. `cordon image build` runs this.
#
# Usage: cordon-bootstrap EXTRA_PACKAGES MIRROR    (either may be empty)
set -euo pipefail

suite=bookworm
packages=bash,coreutils,ca-certificates,git,curl,gcc,libc6-dev,make,patch,procps,less,xz-utils,netbase
packages+=,python3,python3-pip,python3-venv,python3-pytest,python-is-python3,nodejs,npm${1:+,$1}
export CORDON_KERNEL=linux-image-6.12-cloud-amd64
export PATH=$PATH:/usr/sbin:/sbin

# The Debian mirrors that this machine's apt uses. With none, mmdebstrap picks Debian's own.
sources() {
    local label uri
    if [[ -n $1 ]]; then
        printf 'deb %s %s main\n' "$1" $suite "$1" $suite-updates "${1%/}-security" $suite-security
        return
    fi
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --format '$(LABEL) $(REPO_URI)' 'Origin: Debian' 2>/dev/null | sort -u |
        while read -r label uri; do
            case $label in
            Debian) [[ $uri != *" "* ]] && printf 'deb %s %s main\n' "$uri" $suite "$uri" $suite-updates ;;
            Debian-Security) printf 'deb %s %s main\n' "$uri" $suite-security ;;
            esac
        done || true
}
mirrors=$(sources "$2")
# The kernel comes from the security suite, so half a list is no use.
[[ $mirrors == *"$suite main"* && $mirrors == *"$suite-security main"* ]] || mirrors=

# Hooks may run as another user, who cannot read this file, so they travel as text.
# shellcheck disable=SC2016
fetch_kernel='set -e
export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG
mkdir "$1/kernel"
cd "$1/kernel"
package=$(apt-cache depends "$CORDON_KERNEL" | sed -n "s/.*Depends: \(linux-image-.*\)/\1/p")
apt-get -qq download "$package"
dpkg-deb --extract ./*.deb .
version=${package#linux-image-}
[ -d lib ] || mv usr/lib lib
depmod --basedir . "$version"
mv "boot/vmlinuz-$version" "lib/modules/$version/vmlinuz"
tar --create --file ../cordon-kernel.tar --directory "lib/modules/$version" vmlinuz modules.builtin modules.dep kernel
cd ..
rm -r kernel'
CORDON_REGISTRY_TOOL=$(<"${0%/*}/cordon-registries")
CORDON_REGISTRIES=$(bash -c "$CORDON_REGISTRY_TOOL" - ask pypi npm crates go)
export CORDON_REGISTRY_TOOL CORDON_REGISTRIES
# For a client that this machine lacks, the image's own is asked.
# shellcheck disable=SC2016
set_registries='set -e
for preset in pypi npm crates go debian; do
    echo "$CORDON_REGISTRIES" | grep "^$preset " ||
        HOME=/tmp/probe TMPDIR=/tmp chroot "$1" bash -c "$CORDON_REGISTRY_TOOL" - ask $preset
done | bash -c "$CORDON_REGISTRY_TOOL" - install "$1" >"$1/cordon-registries"'
# shellcheck disable=SC2016
forget_host='set -e
rm -f "$1/etc/resolv.conf" "$1/etc/hostname"
sed -i -E "s,://[^/]*@,://," "$1/etc/apt/sources.list"'

# shellcheck disable=SC2016
options=(--variant=apt --format=tar --architectures=amd64 --include="$packages"
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*'
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright'
    --dpkgopt=force-unsafe-io --aptopt='Acquire::Retries "3"'
    --customize-hook="$fetch_kernel" --customize-hook="$set_registries" --customize-hook="$forget_host")
shopt -s nullglob
# Only the certificates: keys are sometimes kept beside them.
for certificate in /usr/local/share/ca-certificates/{,*/}*.crt; do
    [[ -r $certificate && $certificate =~ ^[[:alnum:]/._+-]+$ ]] || continue
    # shellcheck disable=SC2016
    options+=(--essential-hook='mkdir -p "$1/usr/local/share/ca-certificates"'
        --essential-hook="upload $certificate /usr/local/share/ca-certificates/${certificate##*/}")
done
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
[[ ! -e $keyring ]] || options+=(--keyring="$keyring")
# Root's default mode mounts /dev and /proc in the machine's own namespace, where a crash would leave them.
if [[ $EUID == 0 ]] && unshare --mount true 2>/dev/null; then
    options+=(--mode=unshare)
fi

# Through the environment, apt's proxy stays out of the image.
eval "$(apt-config shell apt_http Acquire::http::Proxy apt_https Acquire::https::Proxy)"
[[ -z ${apt_http:-} ]] || export http_proxy=${http_proxy:-$apt_http}
[[ -z ${apt_https:-} ]] || export https_proxy=${https_proxy:-$apt_https}

# mmdebstrap clears its temporary folder only if its whole process group is told to stop.
trap 'trap "" TERM; kill -TERM 0; wait; exit 143' TERM
if [[ -n $mirrors ]]; then
    mmdebstrap "${options[@]}" $suite - - <<<"$mirrors" &
else
    mmdebstrap "${options[@]}" $suite - </dev/null &
fi
wait $!

#!/bin/sh
# packages.sh need GROUP...   fails, naming each missing tool and its package
# packages.sh setup           installs all that is missing
set -eu

# The group, a command or a file, and the Debian or Ubuntu package that has it.
table() {
    cat <<'TABLE'
build gcc gcc
build ld binutils
build /usr/include/stdio.h libc6-dev
kernel nasm nasm
qemu qemu-system-x86_64 qemu-system-x86
qemu python3 python3
iso grub-mkrescue grub-common
iso /usr/lib/grub/i386-pc grub-pc-bin
iso /usr/lib/grub/x86_64-efi grub-efi-amd64-bin
iso xorriso xorriso
iso mformat mtools
gdb gdb gdb
bochs bochs bochs
bochs /usr/lib/x86_64-linux-gnu/bochs/plugins/libbx_term_gui.so bochs-term
bochs /usr/share/bochs/BIOS-bochs-latest bochsbios
bochs /usr/share/vgabios/vgabios.bin vgabios
clang clang clang
clang /usr/share/doc/libclang-rt-dev libclang-rt-dev
test /usr/bin/pytest python3-pytest
test /usr/lib/python3/dist-packages/xdist python3-pytest-xdist
test /usr/share/ovmf/OVMF.fd ovmf
test g++ g++
test git git
test perl perl
test xz xz-utils
test sqlite3 sqlite3
test pkg-config pkg-config
test /usr/include/sqlite3.h libsqlite3-dev
test /usr/include/lua5.4 liblua5.4-dev
bench /usr/lib/x86_64-linux-gnu/libtcmalloc_minimal.so.4 libtcmalloc-minimal4
bench /usr/lib/x86_64-linux-gnu/libmimalloc.so.[0-9] libmimalloc2.0
bench /usr/lib/x86_64-linux-gnu/libjemalloc.so.2 libjemalloc2
plots gnuplot gnuplot-nox
lint clang-format clang-format
lint clang-tidy clang-tidy
lint shellcheck shellcheck
lint mypy mypy
TABLE
}

is_present() {
    case $1 in
    /*) for path in $1; do [ -e "$path" ] && return; done; return 1 ;;
    *) command -v "$1" >/dev/null ;;
    esac
}

missing() {
    table | while read -r group thing package; do
        is_present "$thing" || echo "$group $thing $package"
    done
}

need() {
    missing | awk -v wanted=" $* " 'index(wanted, " " $1 " ") {
        print $2 " is missing: install the package " $3 ", or run make setup"
        failed = 1
    } END { exit failed }' >&2
}

setup() {
    packages=$(missing | cut -d ' ' -f 3 | xargs)
    if [ -z "$packages" ]; then
        echo "Everything is installed."
    elif ! command -v apt-get >/dev/null; then
        echo "Install what your system has for these Debian packages: $packages"
    else
        echo "Installing: $packages"
        sudo=$([ "$(id -u)" = 0 ] || echo sudo)
        $sudo apt-get update -qq
        echo "$packages" | $sudo env DEBIAN_FRONTEND=noninteractive \
            xargs apt-get install -y -qq --no-install-recommends
    fi
}

"$@"

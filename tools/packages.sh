#!/bin/sh
# packages.sh need GROUP...    fails, naming each missing tool and its package
# packages.sh setup GROUP...   installs what those groups lack; with no group, what any does
set -eu

OLDEST_GCC=16

# The groups, a command or a file, and the package that brings it, under each name that it has on
# Debian and Ubuntu.
table() {
    cat <<'TABLE'
build,lint gcc gcc
build ld binutils
build,lint /usr/include/stdio.h libc6-dev
kernel nasm nasm
qemu qemu-system-x86_64 qemu-system-x86
qemu,bochs python3 python3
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
clang clang-22 clang-22
clang /usr/lib/llvm-22/lib/clang/22/lib/linux/libclang_rt.fuzzer-x86_64.a libclang-rt-22-dev
test /usr/bin/pytest python3-pytest
test /usr/lib/python3/dist-packages/xdist python3-pytest-xdist
test /usr/share/ovmf/OVMF.fd ovmf
test,lint g++ g++
test git git
test perl perl
test xz xz-utils
test sqlite3 sqlite3
test,lint pkg-config pkg-config
test,lint /usr/include/sqlite3.h libsqlite3-dev
test,lint /usr/include/lua5.4 liblua5.4-dev
test cmake cmake
test meson meson
test ninja ninja-build
test rustc rustc
test syslinux syslinux
test /usr/lib/syslinux/modules/bios/mboot.c32 syslinux-common
test /usr/lib/ISOLINUX/isolinux.bin isolinux
test /sbin/mkfs.fat dosfstools
bench /usr/lib/x86_64-linux-gnu/libtcmalloc_minimal.so.4 libtcmalloc-minimal4t64 libtcmalloc-minimal4
bench /usr/lib/x86_64-linux-gnu/libmimalloc.so.[0-9] libmimalloc-dev
bench /usr/lib/x86_64-linux-gnu/libjemalloc.so.2 libjemalloc2
plots gnuplot gnuplot-nox
lint clang-format-22 clang-format-22
lint clang-tidy-22 clang-tidy-22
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

is_wanted() {
    for group in $wanted; do
        case ,$1, in *,"$group",*) return ;; esac
    done
    [ -z "$wanted" ]
}

missing() {
    table | while read -r groups thing names; do
        if is_wanted "$groups" && ! is_present "$thing"; then
            echo "$thing $names"
        fi
    done
}

need() {
    missing | awk '{
        print $1 " is missing: install the package " $2 ($3 ? " or " $3 : "") ", or run make setup"
    } END { exit NR > 0 }' >&2
    if is_wanted build,lint && [ "$(gcc -dumpversion | cut -d . -f 1)" -lt $OLDEST_GCC ]; then
        echo "gcc is version $(gcc -dumpversion): put GCC $OLDEST_GCC or later first on PATH" >&2
        return 1
    fi
}

# One name that apt does not know would fail them all.
install_known() {
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    apt-cache pkgnames | grep -Fx "$(echo "$1" | xargs -n 1)" |
        $sudo env DEBIAN_FRONTEND=noninteractive \
            xargs -r apt-get install -y -qq --no-install-recommends
}

setup() {
    packages=$(missing | cut -d ' ' -f 2- | xargs)
    if [ -z "$packages" ]; then
        need
        [ -n "$wanted" ] || echo "Everything is installed."
    elif ! command -v apt-get >/dev/null; then
        echo "Install what your system has for these Debian packages: $packages"
        [ -z "$wanted" ]
    else
        echo "Installing: $packages"
        install_known "$packages"
        need
    fi
}

action=$1
shift
wanted=$*
"$action"

#!/bin/bash
# Analyse audio on an emulated Raspberry Pi 4 and on this machine, and compare the two tables.
#
#     benchmarks/arm.sh AUDIO [WORK_FOLDER]
#
# Run it on Debian 12 with qemu-user installed and harken's environment active. It needs no root:
# Debian's arm64 Python and the aarch64 wheels are unpacked into WORK_FOLDER, and kept for next time.
set -euo pipefail

audio=$(realpath "$1")
work=$(realpath -m "${2:-build/arm}")
repository=$(realpath "$(dirname "$0")/..")
root=$work/root

unpack_python() {
    mkdir -p "$work"/apt/{lists,archives}/partial "$root/proc"
    : > "$work/apt/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status" -o "Dir::Cache=$work/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3.11 libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
    # onnxruntime reads this file as it loads, and crashes if it describes another architecture.
    printf '%s\t: %s\n' processor 0 Features 'fp asimd evtstrm crc32 cpuid' 'CPU implementer' 0x41 \
        'CPU architecture' 8 'CPU variant' 0x0 'CPU part' 0xd08 'CPU revision' 3 > "$root/proc/cpuinfo"
}

install_dependencies() {
    python -c 'import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
        < "$repository/pyproject.toml" > "$work/requirements.txt"
    python -m pip install -q --target "$work/packages" --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --no-compile \
        -r "$work/requirements.txt"
}

[ -f "$root/proc/cpuinfo" ] || unpack_python
[ -d "$work/packages" ] || install_dependencies

job=(-m harken analyze "$audio" --model "$repository/models/birds.harken")
python "${job[@]}" > "$work/here.csv"
PYTHONPATH=$repository/daemon:$work/packages \
    qemu-aarch64 -cpu cortex-a72 -L "$root" "$root/usr/bin/python3.11" "${job[@]}" > "$work/arm.csv"
diff "$work/here.csv" "$work/arm.csv"
echo "The same $(($(wc -l < "$work/arm.csv") - 1)) rows on both."

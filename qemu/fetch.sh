#!/bin/bash
# fetch.sh BOARD: gets the board's kernel, BusyBox and emulator ahead of its first boot.
set -euo pipefail
# shellcheck source=qemu/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=qemu/board.sh
. "$top/qemu/board.sh"

select_board "${1:?usage: fetch.sh BOARD}"
fetch_board

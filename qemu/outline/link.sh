#!/bin/bash
# Stands in for the linker: links rustc's assembly, after outlining, in place of the object that rustc made of it.
# micro.sh sets OUTLINE to the outliner's command, and OUTLINE_CC to the C compiler's.
set -euo pipefail

for argument; do
    if [[ $argument == */fpwalk-*.rcgu.o ]]; then
        $OUTLINE <"${argument%/*}/$(basename "$argument" | cut -d. -f1).s" | $OUTLINE_CC -c -x assembler -o "$argument" -
    fi
done
exec $OUTLINE_CC "$@"

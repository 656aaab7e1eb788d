# awk -f exact.awk NAME.stacks SCRIPT-OUTPUT prints "EXACT SAMPLES": how many of the samples have one of
# the listed stacks. Own frames are those in a file called NAME. Kernel frames, and whatever called the
# outermost own frame, are left out; a sample without any own frame is never exact. Misses go to stderr.

function finish_sample() {
    if (!in_sample)
        return
    sub(/^\*;/, "", stack)
    sub(/;$/, "", stack)
    samples++
    if (stack in known)
        exact++
    else
        misses[stack]++
    in_sample = 0
}

FNR == NR {
    known[$0]
    program = FILENAME
    gsub(/.*\/|\.stacks$/, "", program)
    next
}
/^[^\t]/ { finish_sample(); in_sample = 1; stack = ""; next }
/^$/ || /\(\[kernel/ { next }
{
    name = $2
    sub(/\+0x.*/, "", name)
    # Any function may call the compiler's or the kernel's helpers, as for a division or a thread's own variable.
    if (stack == "" && (name ~ /^__(mips16_|aeabi_|gnu_thumb1_|u?divsi3|u?modsi3)|^_(save|rest)gpr_|^\.u?divsi3/ || $NF ~ /\[vectors\]/))
        next
    own = $NF ~ "/" program "\\)$" && name !~ /^__?start$|^_start_c$|@plt$|^\[unknown\]$/
    if (own || name == "[missing]")
        stack = name ";" stack
    else if (stack !~ /^\*;/)
        stack = "*;" stack
}
END {
    finish_sample()
    for (stack in misses)
        print misses[stack], "not exact:", (stack == "" ? "no frame in the program" : stack) >"/dev/stderr"
    print exact + 0, samples + 0
}

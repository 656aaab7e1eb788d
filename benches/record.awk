# Prints one row of record.sh's table, and appends to the file `misses` each of the recorder's limits that it misses.

function want(holds, figure, limit) {
    if (!holds)
        printf "MISSED %s: %s, where the limit is %s\n", row, figure, limit >>misses
}

BEGIN {
    split(row, name)
    split(times, time)
    recorder = name[3]
    kept = 100 * alone / (time[3] - time[2])
    before = time[2] - time[1]
    after = time[4] - time[3]
    is_fpwalk = recorder ~ /^fpwalk/
    lost_share = samples + lost ? 100 * lost / (samples + lost) : 0
    printf format, name[1], name[2], recorder, sprintf("%.1f%%", kept), before, after,
        is_fpwalk ? complete "%" : "-", is_fpwalk ? sprintf("%.1f%%", lost_share) : "-", peak
    if (!is_fpwalk)
        exit

    least_kept = recorder == "fpwalk-all-99" ? 95 : 90
    most_after = recorder == "fpwalk-user" ? 1 : 15
    want(kept >= least_kept, sprintf("%.1f%% of the throughput kept", kept), least_kept "%")
    want(before <= 1, before " s before sampling", "1 s")
    want(after <= most_after, after " s after the end", most_after " s")
    # With -a, the recorder's own samples have no callers.
    want(complete + 0 >= 99 || recorder ~ /-all/, complete + 0 "% complete stacks", "99%")
    want(lost_share < 1, sprintf("%.1f%% lost", lost_share), "1%")
    want(peak <= 8192, peak " KiB of memory", "8192 KiB")
}

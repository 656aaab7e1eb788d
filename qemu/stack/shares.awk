# awk -f shares.awk TRUTH SCRIPT-OUTPUT prints the largest error, in points, of a function's share of main's time.
# TRUTH is what service.c has printed. The script output has the fields period, ip and sym.

FNR == NR { truth[$1] = $2; next }
/^[^\t]/ { period = $1; next }
NF { spent[$2] += period }
END {
    for (name in truth) {
        error = 100 * spent[name] / spent["main"] - truth[name]
        if (error * error > largest * largest)
            largest = error < 0 ? -error : error
    }
    printf "%.1f\n", largest
}

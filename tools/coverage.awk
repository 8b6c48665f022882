# Reads `gcov --stdout` for several builds. A line of mm/ is covered if any of them ran it.
# Fails below 95% of all lines, or on any line that was missed in the folders of `complete`.

BEGIN {
    FS = ":"
    complete = "^mm/(policy|cache|supply|port)/"
    # A CPU with FRED, and ring 3 outside Linux: no test has either.
    excused["mm/port/probe.c", "return false;"]
    in_order = "sort -t: -k1,1 -k2,2n"
}

$3 == "Source" {
    file = $4
    while (sub(/[^\/.]+\/\.\.\//, "", file))
        continue
}

file ~ /^mm\// && $1 ~ /[0-9#]/ && $2 + 0 > 0 {
    place = file ":" $2 + 0
    if (!(place in ran)) {
        lines[file]++
        text[place] = $0
        sub(/^[^:]*:[^:]*: */, "", text[place])
    }
    if ($1 ~ /[0-9]/ && !ran[place]++)
        covered[file]++
    ran[place] += 0
}

END {
    for (file in lines) {
        printf "%-24s %4d of %4d\n", file, covered[file], lines[file] | "sort"
        all_covered += covered[file]
        all_lines += lines[file]
    }
    close("sort")
    for (place in ran) {
        split(place, parts)
        if (!ran[place] && place ~ complete && !((parts[1], text[place]) in excused)) {
            print place ": not reached: " text[place] | in_order
            missed++
        }
    }
    close(in_order)
    printf "%d of %d lines: %.1f%%\n", all_covered, all_lines, 100 * all_covered / all_lines
    exit missed || all_covered < 0.95 * all_lines
}

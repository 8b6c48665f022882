# Reads `gcov --stdout` for several builds. A line of mm/ is covered if any of them ran it.

BEGIN { FS = ":" }

$3 == "Source" {
    file = $4
    while (sub(/[^\/.]+\/\.\.\//, "", file))
        continue
}

file ~ /^mm\// && $1 ~ /[0-9#]/ && $2 + 0 > 0 {
    if (!((file, $2 + 0) in ran))
        lines[file]++
    if ($1 ~ /[0-9]/ && !ran[file, $2 + 0]++)
        covered[file]++
    ran[file, $2 + 0] += 0
}

END {
    for (file in lines) {
        printf "%-24s %4d of %4d\n", file, covered[file], lines[file] | "sort"
        all_covered += covered[file]
        all_lines += lines[file]
    }
    close("sort")
    printf "%d of %d lines: %.1f%%\n", all_covered, all_lines, 100 * all_covered / all_lines
    exit all_covered < 0.95 * all_lines
}

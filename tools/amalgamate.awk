# Prints a C file with each of its "quoted" includes in place, once. kmem.h stays an include.

function expand(path,    directory, line, name) {
    while (sub(/[^\/.]+\/\.\.\//, "", path))
        continue
    if (seen[path]++)
        return
    directory = path
    sub(/[^\/]*$/, "", directory)
    if (path ~ /\/kmem\.h$/) {
        print "#include \"kmem.h\""
        return
    }
    print "\n/* ======== " path " ======== */\n"
    while ((getline line < path) > 0) {
        if (split(line, name, "\"") == 3 && name[1] == "#include ")
            expand(directory name[2])
        else
            print line
    }
    close(path)
}

BEGIN { expand(ARGV[1]) }

# Draws the figures that `bench.py` has left in build/bench.

set terminal svg size 760,440 font "sans-serif,13" background "white"
set datafile separator "\t"
set grid lc rgb "#dddddd" lt 1
set border 3 lc rgb "#666666"
set tics nomirror

set output "build/bench/speed-utilisation.svg"
set title "Speed against utilisation on the Linux traces: up and to the left is better"
set xlabel "ns per operation on the host (log scale)"
set ylabel "peak live bytes / peak memory"
set logscale x
set key bottom right
set offsets graph 0.04, graph 0.16, graph 0.06, graph 0.06
is_kmem(value) = strcol(1) eq "kmem" ? value : NaN
is_peer(value) = strcol(1) eq "kmem" ? NaN : value
# Each deferred policy lies beside its immediate twin, so their labels go on opposite sides.
deferred = "strstrt(strcol(1), 'deferred')"
plot "build/bench/allocators.tsv" using 2:(is_kmem($3)) with points pt 7 ps 1.3 lc rgb "#c0392b" title "kmem", \
     "" using 2:(is_peer($3)) with points pt 5 ps 0.8 lc rgb "#2c6fbb" title "other allocators", \
     "" using 2:3:1 with labels left offset 1,0 notitle, \
     "build/bench/policies.tsv" using 2:3 with points pt 9 ps 0.9 lc rgb "#555555" \
         title "kmem's separate heaps, on the start of each trace", \
     "" using 2:(@deferred ? NaN : $3):1 with labels center offset 0,0.9 font ",11" notitle, \
     "" using 2:(@deferred ? $3 : NaN):1 with labels center offset 0,-0.9 font ",11" notitle

set output "build/bench/timeline.svg"
set title "Memory over ".system("cat build/bench/timeline.name")
set xlabel "thousands of operations"
set ylabel "MiB"
unset logscale
unset offsets
set yrange [0:]
plot "build/bench/timeline.tsv" using ($1 / 1000):($3 / 2**20) with lines lw 2 lc rgb "#c0392b" title "backed", \
     "" using ($1 / 1000):($2 / 2**20) with lines lc rgb "#2c6fbb" title "live"

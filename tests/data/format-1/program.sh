# Uses each command that needs no GPU, Python or cluster. It stops at the first unexpected status.
set -ex
strop=$1
on_cpu="--target cpu --cache warm"
status() { "$@" >/dev/null && echo 0 || echo $?; }

$strop --version
$strop doctor --target cpu
$strop scan specs/kernels.py --quiet
$strop init specs/kernels.py:partial_sums --out first.json
$strop compile specs/product.json --target cuda --arch sm_80 --emit ptx | grep -q mma.sync
$strop compile specs/sum.json --all --target cpu --jobs 1
$strop run specs/sum.json --target cpu --shape n=64 --config BLOCK=16 --seed 1 --save saved
test -f saved/total.npy
$strop check specs/sum.json --target interpreter --out checked.json
test "$(status $strop check specs/scale.json --target cpu --shape n=100)" = 1
test "$(status $strop tune absent.json)" = 2
for shard in 0 1; do
    $strop tune specs/sum.json $on_cpu --shard $shard/2 --rounds 2 --out $shard.json
done
$strop merge 0.json 1.json --out merged.json
$strop bench specs/sum.json $on_cpu --winners merged.json --processes 2 --out timed.json
$strop compare timed.json timed.json --threshold 5 --junit compared.xml --json compared.json
$strop report merged.json --html report.html --markdown report.md --csv report.csv
$strop export merged.json --format t4 --out t4
$strop export results.json --format triton --spec scale --out configs.py

// Leaks for as many steps as its argument says, in a worker if there is another; then says "ready".
const { Worker, isMainThread, workerData } = require("node:worker_threads");
const kept = [], cache = new Array(40);
function keep(n) { kept.push(new Array(2500).fill(n)); }
function refresh(n) { cache[n % cache.length] = new Array(5000).fill(n); }

let left = isMainThread ? Number(process.argv[2]) : workerData;
if (isMainThread && process.argv[3]) {
    new Worker(__filename, { workerData: left });
} else {
    setInterval(function step() {
        if (left > 0) keep(left), refresh(left);
        if (--left === 0) console.log("ready");
    }, 3);
}

// Leaks, and says "ready" after as many steps as its argument. With another, it does so in a worker.
const { Worker, isMainThread, workerData } = require("node:worker_threads");
const kept = [], cache = new Array(40);
function keep(n) { kept.push(new Array(2500).fill(n)); }
function refresh(n) { cache[n % cache.length] = new Array(5000).fill(n); }

let steps = 0;
const wanted = isMainThread ? Number(process.argv[2]) : workerData;
if (isMainThread && process.argv[3]) {
    new Worker(__filename, { workerData: wanted });
} else {
    setInterval(function step() {
        keep(++steps), refresh(steps);
        if (steps === wanted) console.log("ready");
    }, 3);
}

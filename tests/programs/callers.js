// Keeps Buffers from one function, in each of V8's tiers. Run it with --allow-natives-syntax.
const kept = [];
function keep() { kept.push(Buffer.alloc(1000000)); }
function serve() { [1, 2].forEach(keep); }
%NeverOptimizeFunction(serve);
%PrepareFunctionForOptimization(keep);
for (let i = 0; i < 20; i++) {
    if (i === 10) %OptimizeFunctionOnNextCall(keep);
    serve();
}
console.log("ready");
process.stdin.resume();

// usage: packages.js NAME. Uses that package as its report did.
let n = 0;
const subject = require(process.argv[2]);
const [each, step] = {
    // Its registry keeps every schema that has a description.
    zod: [2, () => subject.object({ id: subject.string().describe("an order") }).parse({ id: "a" })],
    // It keeps the entries that have expired.
    "memory-cache": [10, () => subject.put(`page ${n++}`, "text", 100)],
    // It keeps a stack for every timer.
    "blocked-at": [4, () => setTimeout(() => {}, 0)],
}[process.argv[2]];
if (process.argv[2] === "blocked-at") subject(() => {});
console.log("ready");
setInterval(function serve() {
    for (let i = 0; i < each; i++) step();
}, 20);

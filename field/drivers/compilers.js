// Workers parse npm's own code, compress it and start children, and are stopped while at it.
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");
const [fs, path, vm, zlib] = ["fs", "path", "vm", "zlib"].map(name => require(name));

function* scripts(folder) {
    for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
        if (entry.isDirectory()) yield* scripts(path.join(folder, entry.name));
        else if (entry.name.endsWith(".js")) yield path.join(folder, entry.name);
    }
}

if (isMainThread) {
    const [npm, files] = process.argv.slice(2);
    let done = 0;
    for (let i = 0; i < 3; i++)
        new Worker(__filename, { workerData: npm }).on("message", () => {
            if (++done % 50 === 0) require("child_process").execSync("true");
            if (done >= files) process.exit();
        });
} else {
    for (;;)
        for (const file of scripts(workerData)) {
            const text = zlib.gunzipSync(zlib.gzipSync(fs.readFileSync(file))).toString();
            try { vm.compileFunction(text); } catch { /* a module */ }
            text.replace(/\w+\(/g, word => Buffer.from(word).toString("hex"));
            parentPort.postMessage(file);
        }
}

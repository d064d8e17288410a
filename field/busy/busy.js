// The thread pool compresses and expands rows. It prints the same digest for each round.
const { createHash } = require("node:crypto");
const { promisify } = require("node:util");
const { gzip, gunzip } = require("node:zlib");

const work = async (seed) => {
    const rows = Array.from({ length: 500 }, (_, number) => ({ name: `${number * seed}`.repeat(20) }));
    return promisify(gunzip)(await promisify(gzip)(JSON.stringify(rows)));
};

(async () => {
    for (;;) {
        const parts = await Promise.all([3, 5, 7, 9].map(work));
        console.log(createHash("sha1").update(Buffer.concat(parts)).digest("hex"));
    }
})();

// usage: replies.js TURNS. Serialises, hashes and compresses replies, as a web service does.
const { createHash } = require("node:crypto");
const { gunzipSync, gzipSync } = require("node:zlib");

let total = 0;
for (let reply = 0; reply < 100 * process.argv[2]; reply++) {
    const rows = Array.from({ length: 50 + (reply % 400) }, (_, id) => ({ id, name: `row ${id}` }));
    const body = Buffer.from(JSON.stringify(rows));
    total += createHash("sha1").update(body).digest()[0];
    total += JSON.parse(gunzipSync(gzipSync(body, { level: 1 }))).length;
}
console.log(total);

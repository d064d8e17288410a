const { createHash } = require("node:crypto");
const { readFile } = require("node:fs/promises");
const { createServer } = require("node:http");
const { gzip } = require("node:zlib");

createServer(async (request, reply) => {
    const page = await readFile("page.html");
    reply.setHeader("ETag", createHash("sha1").update(request.url).update(page).digest("hex"));
    gzip(page, (error, packed) => reply.end(packed));
}).listen(Number(process.argv[2]), "127.0.0.1");

// Express, with a bounded cache whose entries are replaced all the time.
const express = require("express");

const latest = new Map();
express()
    .get("/page.html", (request, reply) => {
        const { item } = request.query;
        const offers = Array.from({ length: 200 }, (_, n) => ({ title: `Offer ${n} of ${item}`, cents: n }));
        latest.set(item % 200, offers);
        reply.json(offers);
    })
    .listen(Number(process.argv[2]), "127.0.0.1");

// Reads certificates' fields at a steady pace, as a server does with getPeerCertificate().
const { X509Certificate } = require("node:crypto");
const { rootCertificates } = require("node:tls");

const certificates = rootCertificates.slice(0, 20).map((text) => new X509Certificate(text));
console.log("ready");
setInterval(() => certificates.forEach((each) => each.toLegacyObject()), 10);
setInterval(gc, 500);

const libc = require(process.argv[2]).load("libc.so.6");
const strdup = libc.func("void *strdup(const char *)");
const free = libc.func("void free(void *)");
Array.from({ length: 20000 }, () => strdup("x".repeat(4000))).forEach((copy) => free(copy));
console.log("done");

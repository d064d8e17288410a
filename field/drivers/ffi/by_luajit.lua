local ffi = require("ffi")
ffi.cdef("char *strdup(const char *); void free(void *);")
local libc, copies = ffi.load("libc.so.6"), {}
for i = 1, 20000 do copies[i] = libc.strdup(string.rep("x", 4000)) end
for _, copy in ipairs(copies) do libc.free(copy) end
print("done")

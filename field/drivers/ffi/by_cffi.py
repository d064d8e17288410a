import cffi

ffi = cffi.FFI()
ffi.cdef("char *strdup(const char *); void free(void *);")
libc = ffi.dlopen("libc.so.6")
for copy in [libc.strdup(b"x" * 4000) for _ in range(20_000)]:
    libc.free(copy)
print("done")
